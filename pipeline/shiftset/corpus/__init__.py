"""All that is known about each photo before any split."""
