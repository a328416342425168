"""List a source's photos with their labels."""
