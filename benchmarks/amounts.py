"""Sentences with a price, a measure or a count, and a judge that shares no code with regard's."""

import random
import re

TARGETS = ("de", "fr")
# How German and French may write each unit. The judge knows nothing else of the two languages.
MONEY = {
    "${}": r"\$|dollar",
    "£{}": "£|pfund|livre",
    "€{}": "€|euro",
    "¥{}": "¥|yen",
    "{} dollars": r"\$|dollar",
    "{} pounds": "£|pfund|livre",
}
LENGTHS = {
    "{} feet": "fuß|pied|ft",
    "{} yards": "yard|verge",
    "{} miles": "meile|mile|mille",
    "{} inches": "zoll|inch|pouce",
    "{} km": "km|kilom",
    "{} metres": r"meter|mètre|m\b",
}
WEIGHTS = {
    "{} lbs": "lb|pfund|livre",
    "{} ounces": "unze|once|oz",
    "{} kg": "kg|kilo",
    "{} tons": r"ton|t\b",
}
AREAS = {"{} acres": "acre|morgen", "{} square feet": "quadratfuß|pieds carrés"}
VOLUMES = {"{} gallons": "gallon", "{} litres": "liter|litre"}
COUNTS = {"{}": ""}
FRAMES = [
    (MONEY, "The repair will cost {}.", "Subtotal: {}", "We refunded {} to your card."),
    (MONEY, "Tickets start at {} per person.", "She sold the painting for {}.", "Now only {}!"),
    (MONEY, "A deposit of {} is required.", "The fine was raised to {} last spring."),
    (LENGTHS, "The trail is {} long.", "Keep {} away from the edge.", "The tower stands {} tall."),
    (LENGTHS, "They walked {} before lunch.", "Maximum depth: {}"),
    (WEIGHTS, "The parcel weighs {}.", "Do not load more than {}.", "Net weight {}"),
    (AREAS, "The farm covers {}.", "The fire burned {} of forest."),
    (VOLUMES, "The tank holds {} of water.", "We used {} of fuel in May."),
    (COUNTS, "{} people signed the letter.", "The library lent {} books.", "Found {} results"),
]
OTHER_UNITS = re.compile(
    r"\$|€|£|¥|dollar|euro|km|kilom|meter|mètre|cm|zentim|kg|kilo|gramm|hektar|hectare|liter|litre"
)


def sentences(count, seed):
    """Each with its number's whole part, its decimals and its unit's pattern."""
    chance = random.Random(seed)
    for _ in range(count):
        units, *frames = chance.choice(FRAMES)
        written, pattern = chance.choice(list(units.items()))
        whole = int(10 ** chance.uniform(1.2, 4.6))
        decimals = ""
        if units is not COUNTS and chance.random() < 0.35:
            decimals = f"{chance.randrange(1, 100):02}" if units is MONEY else "5"
        number = f"{whole:,}" + (f".{decimals}" if decimals else "")
        yield chance.choice(frames).format(written.format(number)), (whole, decimals, pattern)


def keeps(translation, amount):
    """Whether it has this number as German and French write it, with its unit, and no other."""
    whole, decimals, pattern = amount
    number = f"{whole:,}".replace(",", r"[.\s]?") + (f",{decimals}" if decimals else "")
    rest, found = re.subn(rf"(?<![\d.,]){number}(?![\d]|[.,]\d)", "#", translation.lower())
    if found != 1 or re.search(r"\d", rest):
        return False
    if pattern:
        rest, found = re.subn(rf"#[\s-]*(?:us-)?(?:{pattern})\w*|(?:{pattern})\s?#", "", rest)
    return found == 1 and not OTHER_UNITS.search(rest)
