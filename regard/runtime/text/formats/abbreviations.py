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

_ABBREVIATION = regex.compile(
    rf"\b(?P<short>{'|'.join([*_DAYS, *_OTHERS])})\."
    rf"|(?<=(?P<count>[\d/.½¼¾]{{1,8}}) )(?P<short>(?i:{'|'.join(_SPOONS)}))\b\.?"
)
_GOES_ON = regex.compile(
    r" ?[\p{Ll}\d,;:)(&/\p{Pd}]| (?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\w*+\.? \d"
)
# At a sentence's end Sun is more often a star, a newspaper or a name than a day.
_BEFORE_A_DAY = regex.compile(r"(?<=(?:\b(?:on|and|or|to|until|through|every)|&) |\p{Pd} ?)")


def spell_out(view: str) -> Iterator[Edit]:
    """Yield edits that spell out abbreviations, keeping a stop that also ends the sentence."""
    for found in _ABBREVIATION.finditer(view):
        short, goes_on = found["short"], _GOES_ON.match(view, found.end())
        if short == "Sun" and not (goes_on or _BEFORE_A_DAY.match(view, found.start())):
            continue
        if found["count"]:
            word = _SPOONS[short.lower()] + ("" if found["count"] in ("1", "½", "1/2") else "s")
        else:
            word = _DAYS.get(short) or _OTHERS[short]
        yield Edit(found.start(), found.end() if goes_on else found.end("short"), word)
