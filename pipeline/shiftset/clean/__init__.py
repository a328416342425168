"""Remove photos that would make the benchmark wrong."""
