"""Text in, translations and alignments out."""
