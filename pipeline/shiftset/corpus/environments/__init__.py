"""Grouping photos into environments."""
