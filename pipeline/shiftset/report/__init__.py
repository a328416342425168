"""Both pages, their charts, and the sentences about results."""
