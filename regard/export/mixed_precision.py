"""Chooses which of a model's matrix products stay in floating point in its int8 graphs."""

from collections.abc import Sequence

from regard.export.sensitivity import Product

# With more of the multiply-adds in floating point, int8 gains too little over fp32.
MAX_FLOAT_SHARE = 0.5
# Of the limit. The products are chosen on the check's own inputs, which flatters the result.
TARGET = 2 / 3


def affordable(products: Sequence[Product]) -> list[Product]:
    """Return the products, in their order, that fit into the work that may be floating point."""
    chosen, work = [], 0.0
    for product in products:
        if work + product.work <= MAX_FLOAT_SHARE:
            chosen.append(product)
            work += product.work
    return chosen


def keep_more(
    products: Sequence[Product], kept: Sequence[Product], distance: float, limit: float
) -> list[Product]:
    """Extend the `kept` products, which gave this distance, until it should reach the target."""
    error = sum(product.error for product in products if product not in kept)
    allowed = error * (TARGET * limit / distance) ** 2
    chosen = list(kept)
    for product in affordable(products)[len(kept) :]:
        if error <= allowed:
            break
        chosen.append(product)
        error -= product.error
    return chosen
