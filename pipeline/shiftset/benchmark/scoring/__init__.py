"""Metrics and their intervals. They need the manifests only: no photos, no torch."""
