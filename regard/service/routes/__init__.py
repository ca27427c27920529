"""The routes. Each reads a request, calls the runtime, and writes its answer."""
