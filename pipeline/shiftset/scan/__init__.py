"""List a source's photos with their taxonomy."""
