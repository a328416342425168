"""A page for looking through the photos, and the decisions that come back from it. The report builds on it."""
