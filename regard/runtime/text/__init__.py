"""Handles what a text needs around any model: its layout, protected spans and language."""
