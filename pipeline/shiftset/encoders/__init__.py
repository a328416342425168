"""Turning photos and text into features, on any device and through one cache."""
