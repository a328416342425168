"""What every stage shares: parameters, file names, tables, images and the manifest format."""
