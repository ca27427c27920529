"""Defines character classes for scripts that part their words otherwise than English does.

Each is a set for the `regex` module's version 1 syntax, and may stand inside another set.
"""


def _characters(scripts: str) -> str:
    """Build a set of these scripts' letters, marks and digits, with shared ones such as ー."""
    own = "".join(rf"\p{{scx={script}}}" for script in scripts.split())
    # Unicode lends these scripts a few of the Latin script's accents.
    return rf"[[{own}]&&[\p{{L}}\p{{M}}\p{{N}}]--[\x00-\u036f]]"


UNSPACED = _characters("Han Hiragana Katakana Bopomofo Thai Lao Khmer Myanmar")
"""These scripts are written with no spaces between words."""
AFFIXING = _characters("Arabic Hebrew Hangul")
"""These scripts use spaces, but attach particles to a foreign word: `example.com에서`."""
DIRECTION_MARK = r"[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]"
