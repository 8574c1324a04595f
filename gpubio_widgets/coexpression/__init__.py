"""The co-expression app."""
