"""A synthetic source whose truth is known."""
