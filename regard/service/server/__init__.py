"""The processes behind `regard serve`: their sockets, signals and workers."""
