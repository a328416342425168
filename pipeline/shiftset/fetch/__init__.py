"""Download iNaturalist 2021."""
