"""What an export is checked against: transformers where it can run the model, else our layers."""

import re
from typing import Any

import transformers

from regard.errors import ExportError
from regard.export.checkpoints.finding import Checkpoint
from regard.export.checkpoints.reading import Weights, read_weights, saved_names
from regard.export.checkpoints.unmerged import load_unmerged

TRANSFORMERS = f"transformers {transformers.__version__} in fp32"
OWN_LAYERS = "regard's own PyTorch layers"
NO_OUTSIDE_ORACLE = (
    "No outside library checked this export, so a wrong option would go unnoticed; "
    "measure it on your own data with `regard eval`."
)
# regard counts layers by their weights, and transformers by the config.
_IN_A_LAYER = re.compile(r"\.\d+\..*(?:norm|dense|proj|fc\d)\w*\.(?:weight|bias)$")


def load_oracle(model_class: Any, config: Any, checkpoint: Checkpoint, weights: Weights) -> Any:
    """transformers' model. Where it can, it reads the folder itself, as it would for the user.

    It cannot open a training script's checkpoint, so it is handed those weights.
    """
    if checkpoint.adapter:
        base = read_weights(checkpoint.weight_files)
        return load_unmerged(model_class, config, base, checkpoint.adapter)
    own_names = {*weights, *(f"{model_class.base_model_prefix}.{name}" for name in weights)}
    loads_itself = checkpoint.has_own_config and saved_names(checkpoint.weight_files) <= own_names
    model, report = model_class.from_pretrained(
        checkpoint.folder if loads_itself else None,
        state_dict=None if loads_itself else weights,
        config=config,
        dtype="float32",
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):
        raise ExportError(f"transformers finds no weight for {missing[0]} in the checkpoint.")
    if unused := sorted(name for name in report["unexpected_keys"] if _IN_A_LAYER.search(name)):
        raise ExportError(f"The checkpoint has the weight {unused[0]}, which its config lacks.")
    return model.requires_grad_(False)
