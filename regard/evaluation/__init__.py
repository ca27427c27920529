"""Measures a bundle's quality and speed on the user's own data, at each precision."""
