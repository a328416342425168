"""What each shift costs, over many splits."""
