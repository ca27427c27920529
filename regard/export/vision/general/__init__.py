"""Exports, through torch.onnx, a picture classifier that regard has no table for."""
