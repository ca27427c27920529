"""The processes that serve: listening, connections, workers and shutdown."""
