"""Run OOD detectors on the models' outputs."""
