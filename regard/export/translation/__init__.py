"""Exports encoder-decoders, with their tokenizers, languages and generation settings."""
