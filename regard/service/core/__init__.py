"""Serving with no HTTP in sight: which models there are, which one answers, and who gets in."""
