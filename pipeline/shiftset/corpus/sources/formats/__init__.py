"""Readers of other tools' exports."""
