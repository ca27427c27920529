"""Finds numbers, amounts and codes in a sentence, and checks its translation against them."""
