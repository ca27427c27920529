"""From a PyTorch checkpoint to a checked bundle. This needs the `export` extra."""

from regard.export.exporter import export_bundle

__all__ = ["export_bundle"]
