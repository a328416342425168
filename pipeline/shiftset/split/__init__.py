"""Deal photos into manifests."""
