"""The Boolean network app."""
