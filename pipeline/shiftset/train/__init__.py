"""Train the models and record their outputs."""
