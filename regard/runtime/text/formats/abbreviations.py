"""Spells out the English abbreviations that models misread: T5 takes `Tues.` for Thursday."""

from collections.abc import Iterator

import regex

from regard.runtime.text.traced import Edit

_DAYS = {
    "Mon": "Monday",
    **dict.fromkeys(("Tue", "Tues"), "Tuesday"),
    **dict.fromkeys(("Wed", "Weds"), "Wednesday"),
    **dict.fromkeys(("Thu", "Thur", "Thurs"), "Thursday"),
    "Fri": "Friday",
    "Sat": "Saturday",
    "Sun": "Sunday",
}
_SPOONS = {"tbsp": "tablespoon", "tbs": "tablespoon", "tsp": "teaspoon"}
_OTHERS = {"approx": "approximately", "appt": "appointment", "dept": "department"}

_GOES_ON = (
    r"(?= ?[\p{Ll}\d,;:)(&/\p{Pd}]| (?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\w*\.? \d)"
)
_ABBREVIATION = regex.compile(
    # The Sun is a star or a newspaper, and a name in capitals may end with it.
    rf"""\b(?:(?P<short>(?!Sun){"|".join(_DAYS)}|{"|".join(_OTHERS)})
    |(?P<short>Sun)(?<!\b(?:[Tt]he|\p{{Lu}}\p{{Ll}}++)\ Sun)
    |(?<=(?P<count>[\d/.½¼¾]{{1,8}})\ )(?P<short>(?i:{"|".join(_SPOONS)})))\b"""
    + rf"(?:(?P<stop>\.)(?P<inner>(?-x:{_GOES_ON}))?|(?(count)|(?!)))",
    regex.VERBOSE,
)


def spell_out(view: str) -> Iterator[Edit]:
    """A full stop stays where it also ends the sentence."""
    for found in _ABBREVIATION.finditer(view):
        short = found["short"]
        if found["count"]:
            word = _SPOONS[short.lower()] + "s" * (found["count"] not in ("1", "½", "1/2"))
        else:
            word = _DAYS.get(short) or _OTHERS[short]
        is_inner = found["inner"] is not None
        yield Edit(found.start(), found.end() if is_inner else found.end("short"), word)
