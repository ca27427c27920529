"""Character classes for scripts that part their words otherwise than English does.

Each is a set for the `regex` module's version 1 syntax, and may stand inside another set.
"""


def _characters(scripts: str) -> str:
    """The letters, marks and digits of these scripts, with those that they share, such as ー."""
    own = "".join(rf"\p{{scx={script}}}" for script in scripts.split())
    # Unicode lends these scripts a few of the Latin script's accents.
    return rf"[[{own}]&&[\p{{L}}\p{{M}}\p{{N}}]--[\x00-\u036f]]"


UNSPACED = _characters("Han Hiragana Katakana Bopomofo Thai Lao Khmer Myanmar")
"""Written with no spaces between words."""
AFFIXING = _characters("Arabic Hebrew Hangul")
"""Written with spaces, but particles attach to a foreign word, as in `example.com에서`."""
DIRECTION_MARK = r"[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]"
