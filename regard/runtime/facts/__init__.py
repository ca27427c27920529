"""Numbers, amounts and codes: finds them in a sentence, and holds its translation to them."""
