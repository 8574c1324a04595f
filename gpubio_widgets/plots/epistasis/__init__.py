"""The figures of an MDR search."""
