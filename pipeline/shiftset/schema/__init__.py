"""What is stored: a workspace's paths, typed records and the manifests."""
