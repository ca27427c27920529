"""The flags that commands share, and those made from the classes that declare options."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeVar, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic_settings import BaseSettings

from regard.export_options import flags_for
from regard.runtime.text.document import Document, Format
from regard.runtime.text.formats.files import format_of
from regard.text_files import decode_text
from regard.text_pairs import read_glossary

EXISTING = click.Path(exists=True, path_type=Path)
MODEL_HELP = "A bundle, a checkpoint, a Hugging Face model id, or vit, swin or t5."
_TEXT_FLAGS = (
    click.option("--source", help="The text's language. [default: auto]"),
    click.option(
        "--format", type=click.Choice(get_args(Format)), help="[default: by the suffix, else text]"
    ),
    click.option("--glossary", type=EXISTING, help="A TSV or CSV of terms and translations."),
    click.option("--beam-size", type=int, help="1 to 8. [default: the checkpoint's]"),
)

Command = TypeVar("Command", bound=Callable[..., None])


def flags_from(options: type[BaseModel]) -> Callable[[Command], Command]:
    """A flag for each described field. The class itself reads and checks the values."""

    def decorate(command: Command) -> Command:
        for name, field in reversed(options.model_fields.items()):
            if not (description := field.description):
                continue
            if issubclass(options, BaseSettings):
                default = "" if field.default in (None, []) else f"default: {field.default}; "
                description += f" [{default}REGARD_{name.upper()}]"
            flag, details = _shape(flags_for([name]), field.annotation)
            command = click.option(flag, name, help=description, **details)(command)
        return command

    return decorate


def text_flags(command: Command) -> Command:
    for flag in reversed(_TEXT_FLAGS):
        command = flag(command)
    return command


def text_options(options: dict[str, Any]) -> dict[str, Any]:
    """Take the values of `text_flags` out of a command's options, as a translator's keywords."""
    chosen = {name: options.pop(name) for name in ("source", "format", "glossary", "beam_size")}
    if chosen["glossary"]:
        chosen["glossary"] = read_glossary(chosen["glossary"])
    return given(chosen)


def read_document(file: BinaryIO, format: Format | None) -> tuple[str, Format]:
    """A file's text and format. One that cannot be kept is refused before a model is loaded."""
    data = file.read()
    format = format or format_of(str(getattr(file, "name", "<stdin>")), data)
    text = decode_text(data)
    if format not in ("text", "html", "raw"):  # which any text is
        Document(text, format)
    return text, format


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Leave out the flags that were not passed, so that a file or the environment can set them."""
    return {name: value for name, value in options.items() if value not in (None, ())}


def _shape(flag: str, annotation: Any) -> tuple[str, dict[str, Any]]:
    arguments = get_args(annotation)
    if len(arguments) == 2 and arguments[1] is type(None):
        annotation = arguments[0]
    if annotation is bool:
        return f"{flag}/--no-{flag[2:]}", {"default": None}
    if get_origin(annotation) is Literal:
        return flag, {"metavar": "|".join(get_args(annotation))}
    repeats = any(get_origin(each) is list for each in (annotation, *get_args(annotation)))
    kind = "NUMBER" if annotation in (int, float) else "VALUE"
    return flag, {"metavar": f"{kind}..." if repeats else kind, "multiple": repeats}
