"""ViT, Swin and the encoder-decoder in PyTorch: layers only, written to export well."""
