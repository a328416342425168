"""Running any image network fast and exactly, be it an encoder or a trained model."""
