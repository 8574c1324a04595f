"""The speed-up app."""
