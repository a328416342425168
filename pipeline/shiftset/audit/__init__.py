"""Check the manifests as written, and measure their shifts."""
