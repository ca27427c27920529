"""Benchmarks and checks that need real data, other servers or a GPU."""
