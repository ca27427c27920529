"""What a text needs around any model: its layout, what must pass through, and its language."""
