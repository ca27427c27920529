"""From a bundle to answers, with no torch and no web framework."""

import os

# ONNX Runtime reports usage unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
