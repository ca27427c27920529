"""Who runs when. Nothing here holds a tensor."""
