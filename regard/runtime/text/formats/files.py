"""Tells a file's format from its name, and refuses the files that translating would break."""

from pathlib import PurePath

from regard.errors import InputError
from regard.runtime.text.formats import Format

SUFFIXES: dict[Format, str] = {
    "html": "html htm xhtml",
    "markdown": "md markdown mdown mkd",
    "json": "json",
    "po": "po pot",
    "srt": "srt",
    "vtt": "vtt",
}
# Each kind of file with its suffixes.
STRUCTURED = {
    "CSV": "csv",
    "TSV": "tsv tab",
    "XML": "xml svg xlf xliff tmx resx plist stringsdict ttml dfxp rss atom dita",
    "YAML": "yaml yml",
    "TOML": "toml",
    "INI": "ini cfg conf env",
    "JSON Lines": "jsonl ndjson",
    "a dialect of JSON": "json5 jsonc arb xcstrings ipynb",
    "a message catalogue": "properties strings ftl",
    "SubStation Alpha": "ass ssa",
    "MDX": "mdx",
    "reStructuredText": "rst",
    "AsciiDoc": "adoc asciidoc",
    "TeX": "tex",
    "RTF": "rtf",
    "iCalendar or vCard": "ics vcf",
    "MIME": "eml mbox mht",
    "source code": "c cpp cs css go h java js jsx kt php py rb rs sh sql swift ts tsx vue",
}
BINARY = {
    **{name.upper(): name for name in ("pdf", "epub", "doc", "docx", "xls", "xlsx", "ppt", "pptx")},
    "OpenDocument": "odt ods odp",
    "a compiled catalogue": "mo qm",
    "an archive": "zip gz tar bz2 xz 7z",
    "a picture": "png jpg jpeg gif webp tif tiff bmp heic",
}
# For a file with no telling name, such as standard input.
_SIGNATURES = {b"%PDF-": "PDF", b"PK\x03\x04": "a ZIP archive, as DOCX is", b"\x1f\x8b": "gzip"}
_TEXT_SIGNATURES = {b"<?xml ": "XML", b"{\\rtf1": "RTF"}


def format_of(name: str, data: bytes) -> Format:
    suffix = PurePath(name).suffix.lower().removeprefix(".")
    for format, suffixes in SUFFIXES.items():
        if suffix in suffixes.split():
            return format
    start = data[:16].removeprefix(b"\xef\xbb\xbf")
    if kind := _kind(suffix, start, BINARY, _SIGNATURES):
        raise InputError(
            f"{name} is {kind}, which regard cannot translate; save its text as HTML, Markdown or "
            "plain text, or pass --format text if it is that already."
        )
    if kind := _kind(suffix, start, STRUCTURED, _TEXT_SIGNATURES):
        raise InputError(
            f"{name} is {kind}, whose structure regard cannot keep; pass --format text to "
            "translate every word in it anyway."
        )
    return "text"


def _kind(suffix: str, start: bytes, kinds: dict[str, str], signatures: dict[bytes, str]) -> str:
    named = (kind for kind, suffixes in kinds.items() if suffix in suffixes.split())
    signed = (kind for signature, kind in signatures.items() if start.startswith(signature))
    return next(named, "") or next(signed, "")
