"""Many benchmarks from one corpus, to say what each shift costs."""
