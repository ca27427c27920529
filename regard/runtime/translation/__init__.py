"""Translates texts, from sentences through prompts and drafts to finished text."""
