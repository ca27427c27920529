"""Pictures in, classes and attention maps out."""
