"""Checking the manifests as written, and measuring their shifts."""
