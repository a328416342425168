"""Dealing photos into manifests."""
