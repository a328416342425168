"""A benchmark, which is a pure function of the corpus and a design."""
