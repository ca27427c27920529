"""Fits a question about attention to a model, and makes the answer from its graph's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regard.errors import InputError
from regard.manifest import Classification
from regard.runtime.devices.runner import Arrays
from regard.runtime.vision.maps import Method, Question, draw, scale_to_unit
from regard.runtime.vision.pictures import Picture
from regard.runtime.vision.predictions import Prediction, Ranking, name_classes


@dataclass(frozen=True)
class AttentionMap:
    model: str
    method: Method | None
    prediction: Prediction | None
    """The likeliest class, if the model has a head."""
    box: tuple[int, int, int, int]
    """Left, top, right and bottom of what the model saw, in the upright picture's pixels."""
    map: list[list[float]]
    range: tuple[float, float]
    """The values that the map's 0 and 1 stand for."""
    explained: Prediction | None
    """The class whose evidence it shows."""
    layer: int | None
    head: int | None


def settle_question(question: Question, architecture: str, spec: Classification) -> Question:
    """Fill in a question's defaults, and turn its label into an index."""
    question = question.settle(architecture, spec.attention_layers, has_head=bool(spec.labels))
    if question.label is None:
        return question
    return replace(question, label=_label_index(question.label, spec.labels))


def make_map(
    model: str, spec: Classification, picture: Picture, question: Question, outputs: Arrays
) -> AttentionMap:
    """Answer a settled question from the outputs of the `explain` graph."""
    prediction = explained = None
    if spec.labels:
        logits = outputs["logits"][0].astype(np.float32)
        [prediction] = Ranking(top_k=1).best(logits, spec)
        if question.method == "class":
            index = prediction.index if question.label is None else int(question.label)
            [explained] = name_classes(logits, [index], spec)
    cells = draw(question, explained.index if explained else None, outputs, spec.attention_layers)
    return AttentionMap(
        model,
        question.method,
        prediction,
        _covered_box(picture, outputs["rollout"].shape, spec.patch_size),
        scale_to_unit(cells).round(6).tolist(),
        (float(cells.min()), float(cells.max())),
        explained,
        question.layer,
        question.head,
    )


def _covered_box(
    picture: Picture, grid: Sequence[int], patch_size: int
) -> tuple[int, int, int, int]:
    """Leave out the last pixels where they fill no whole patch, as the model may."""
    left, top, right, bottom = picture.box
    down, across = (
        min(cells * patch_size / pixels, 1)
        for cells, pixels in zip(grid, picture.pixels.shape, strict=False)
    )
    right, bottom = left + (right - left) * across, top + (bottom - top) * down
    return round(left), round(top), round(right), round(bottom)


def _label_index(label: int | str, labels: list[str]) -> int:
    if isinstance(label, str) and label in labels:
        return labels.index(label)
    if str(label) in map(str, range(len(labels))):
        return int(label)
    raise InputError(f"label must be a class's name, or an index below {len(labels)}.")
