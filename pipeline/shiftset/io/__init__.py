"""Files, images, tables, dates and the console."""
