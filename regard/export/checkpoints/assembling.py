"""Makes one model of a checkpoint that was saved in parts, such as an adapter and its base."""

import contextlib
import json
import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from regard.checkpoint_folders import CONFIG_FILE, INDEX_SUFFIX
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.merging import embedding_rows, merge
from regard.export.checkpoints.reading import Weights

logger = logging.getLogger(__name__)

# Each group comes whole from one folder, since two tokenizers' files do not mix.
FILE_GROUPS = (
    ("generation_config.json",),
    ("preprocessor_config.json", "processor_config.json"),
    ("*token*.json", "*vocab.json", "merges.txt", "*.model", "*.spm"),
)
HEADS = ("classifier.weight", "cls_classifier.weight")
# transformers saves no labels for a model with this many unnamed ones.
DEFAULT_CLASSES = 2


@contextlib.contextmanager
def assembled(checkpoint: Checkpoint, weights: Weights) -> Iterator[tuple[Checkpoint, Weights]]:
    """Merges any adapter, and gathers scattered files in a temporary folder for transformers."""
    config = checkpoint.config
    if checkpoint.adapter:
        weights = merge(weights, checkpoint.adapter)
        if checkpoint.model_type:
            config = _fitted(config, weights)
    if not checkpoint.scattered_over:
        yield checkpoint, weights
        return
    files = [file for group in FILE_GROUPS for file in _first(checkpoint.scattered_over, group)]
    if checkpoint.has_own_config:
        files += [*checkpoint.weight_files, *checkpoint.folder.glob(f"*{INDEX_SUFFIX}")]
    with tempfile.TemporaryDirectory(prefix="regard-") as temporary:
        folder = Path(temporary)
        (folder / CONFIG_FILE).write_text(json.dumps(config), encoding="utf-8")
        for file in files:
            (folder / file.name).symlink_to(file.resolve())
        gathered = replace(checkpoint, folder=folder, config=config, scattered_over=())
        yield gathered, weights


def _first(folders: Iterable[Path], patterns: Sequence[str]) -> set[Path]:
    found = ({file for each in patterns for file in folder.glob(each)} for folder in folders)
    return next(filter(None, found), set())


def _fitted(config: dict[str, Any], weights: Weights) -> dict[str, Any]:
    """Fits the base's config to a new head or vocabulary, since PEFT saves no config."""
    if rows := embedding_rows(weights):
        return config | {"vocab_size": rows}
    classes = next((len(weights[name]) for name in HEADS if name in weights), None)
    declared = len(config.get("id2label") or ()) or config.get("num_labels", DEFAULT_CLASSES)
    if classes is None or classes == declared:
        return config
    logger.warning(
        "The adapter's head has %d outputs that no config describes; --labels names them, and "
        "--multi-label or --regression says what they are for.",
        classes,
    )
    stale = ("num_labels", "label2id", "problem_type")
    kept = {key: value for key, value in config.items() if key not in stale}
    return kept | {"id2label": {str(n): f"LABEL_{n}" for n in range(classes)}}
