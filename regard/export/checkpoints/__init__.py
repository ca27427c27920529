"""Finding a checkpoint, reading its weights, and giving them to a model by name."""
