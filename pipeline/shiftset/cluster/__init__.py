"""Group photos into environments."""
