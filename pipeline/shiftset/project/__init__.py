"""Making a workspace and running its stages, alone or through DVC."""
