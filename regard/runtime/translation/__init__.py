"""Texts in, translations out: from sentences to prompts, drafts and finished text."""
