"""Settles a classifier's preprocessing, labels and scores: the user's options, over its config."""

from pathlib import Path
from typing import Any

from regard.catalog import DEFAULTS
from regard.errors import ExportError
from regard.export.checkpoints.finding import CONFIG_FILE, find_folder, read_json
from regard.export.vision.declared import Declared
from regard.export_options import IMAGENET, ExportOptions, require
from regard.manifest import WHITE, Preprocessing, Resizing, Scores
from regard.runtime.vision.pictures import Size
from regard.text_files import read_lines


def require_geometry(
    source: str, declared: Declared, options: ExportOptions, **others: object
) -> tuple[Resizing, Size]:
    """Choose the geometry, or name at once all that the preprocessing and `others` still lack."""
    resize, seen = _choose_geometry(declared, options)
    settings = declared.settings(options)
    require(
        source,
        **others,
        resize=resize,
        crop=seen if resize else "only after a resize",
        **{name: settings.get(name) for name in ("interpolation", "mean", "std")},
    )
    assert resize
    assert seen
    return resize, seen


def _choose_geometry(
    declared: Declared, options: ExportOptions
) -> tuple[Resizing | None, Size | None]:
    """How pictures were resized in training, and the size that the model then saw."""
    resize, crop = declared.resize, declared.crop
    if options.resize:
        width, height = _both_sides(options.resize)
        keep_shape = isinstance(options.resize, int)
        crop = _seen(resize, crop) if keep_shape else None
        resize = Resizing(width=width, height=height, keep_shape=keep_shape, round_margins=True)
    if options.crop == "none":  # the whole picture is then squashed to the model's size
        if resize and (whole := None if isinstance(options.resize, tuple) else crop):
            resize = Resizing(width=whole[0], height=whole[1], keep_shape=False, round_margins=True)
        crop = None
    elif options.crop:
        crop = _both_sides(options.crop)
    return resize, _seen(resize, crop)


def make_preprocessing(
    resize: Resizing, seen: Size, settings: dict[str, Any], grey: bool
) -> Preprocessing:
    if grey and any(len(set(settings[name])) > 1 for name in ("mean", "std")):
        raise ExportError(
            "The model takes one channel, and its mean or std is for three; "
            "give --mean and --std the one number each that it was trained with."
        )
    if seen[0] > resize.width or seen[1] > resize.height:
        raise ExportError(
            f"A crop of {seen[0]}x{seen[1]} does not fit in {resize.describe()}; set --resize."
        )
    width, height = _both_sides(settings.get("image_size") or seen)
    outer = {"width": resize.width * width // seen[0], "height": resize.height * height // seen[1]}
    crops = resize.keep_shape or (resize.width, resize.height) != seen
    return Preprocessing(
        width=width,
        height=height,
        resample=settings["interpolation"],
        mean=settings["mean"],
        std=settings["std"],
        before_crop=resize.model_copy(update=outer) if crops else None,
        background=settings.get("background", WHITE),
        grey=grey,
        bgr=settings.get("bgr", False),
    )


def choose_labels(source: str | None, declared: list[str] | None, classes: int) -> list[str]:
    labels = declared or []
    if source == IMAGENET:
        names = read_json(find_folder(DEFAULTS["vit"]) / CONFIG_FILE)["id2label"]
        labels = [names[str(index)] for index in range(len(names))]
    elif source:
        labels = read_lines(Path(source))
        if "" in labels:
            raise ExportError(f"Line {labels.index('') + 1} of {source} is blank; name each class.")
    if len(labels) != classes:
        raise ExportError(
            f"The model has {classes} classes, and {source or 'its config'} names {len(labels)}; "
            "give --labels a file with a name a line, in the order of the model's outputs."
        )
    return labels


def choose_scores(settings: dict[str, Any], options: ExportOptions, classes: int) -> Scores:
    if options.regression and options.multi_label:
        raise ExportError("--regression and --multi-label exclude each other; leave one out.")
    if settings.get("regression") and not options.multi_label:
        return "none"
    return "sigmoid" if settings.get("multi_label") or classes == 1 else "softmax"


def _seen(resize: Resizing | None, crop: Size | None) -> Size | None:
    """With no crop, only an exact resize says what size the model sees."""
    return crop or ((resize.width, resize.height) if resize and not resize.keep_shape else None)


def _both_sides(size: int | Size) -> Size:
    return (size, size) if isinstance(size, int) else size
