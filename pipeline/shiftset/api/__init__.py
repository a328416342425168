"""The Python API, which `shiftset` itself offers by name. It reads the settings, calls the library and saves."""
