"""Lists the formats that a text can have, each with its reader."""

from importlib import import_module
from typing import Literal

from regard.runtime.text.markup import Markup

Format = Literal["text", "html", "markdown", "json", "po", "srt", "vtt", "raw"]

# A module and its function. They are imported on first use, since parsers slow the start.
READERS: dict[Format, tuple[str, str]] = {
    "text": ("plain", "read_text"),
    "html": ("html", "read_html"),
    "markdown": ("markdown", "read_markdown"),
    "json": ("json", "read_json"),
    "po": ("po", "read_po"),
    "srt": ("subtitles", "read_srt"),
    "vtt": ("subtitles", "read_vtt"),
}


def read(text: str, format: Format, target: str | None) -> Markup:
    """Mark a text by its format. One that does not parse raises `InputError`."""
    if format == "raw":
        return Markup(text)
    module, function = READERS[format]
    markup: Markup = getattr(import_module(f"{__name__}.{module}"), function)(text, target)
    return markup
