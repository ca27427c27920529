"""From PyTorch functions to ONNX graphs: trace once, then lower once per precision."""
