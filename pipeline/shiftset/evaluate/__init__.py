"""What trained models are good for: detectors, the study and the guard."""
