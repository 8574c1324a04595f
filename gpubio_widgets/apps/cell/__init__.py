"""The virtual cell app."""
