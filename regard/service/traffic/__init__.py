"""What happens around every request: admission, its id, metrics and the log."""
