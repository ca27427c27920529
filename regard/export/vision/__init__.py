"""Exports ViT, DeiT and Swin, whichever library saved them."""
