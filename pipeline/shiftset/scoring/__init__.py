"""Metrics and their intervals. Needs manifests only: no photos, no torch."""
