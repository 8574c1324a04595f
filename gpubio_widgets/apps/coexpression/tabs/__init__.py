"""The tabs of the co-expression app."""
