"""What an export is checked against: transformers where it can run the model, else our layers."""

from typing import Any

import transformers

from regard.errors import ExportError
from regard.export.checkpoints.reading import Weights

TRANSFORMERS = f"transformers {transformers.__version__} in fp32"
OWN_LAYERS = "regard's own PyTorch layers"
NO_OUTSIDE_ORACLE = (
    "No outside library checked this export, so a wrong option would go unnoticed; "
    "measure it on your own data with `regard eval`."
)


def load_oracle(model_class: Any, config: Any, weights: Weights) -> Any:
    """transformers' model, from weights in memory, since it cannot open a training checkpoint."""
    model, report = model_class.from_pretrained(
        None, config=config, state_dict=weights, dtype="float32", output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise ExportError(f"transformers finds no weight for {missing[0]} in the checkpoint.")
    return model.requires_grad_(False)
