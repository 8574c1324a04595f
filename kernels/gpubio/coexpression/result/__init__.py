"""The result of an analysis, and how it is saved and restored."""
