"""Removing photos that would make the benchmark wrong."""
