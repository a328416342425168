"""Every source becomes one table of records, and that becomes the listing."""
