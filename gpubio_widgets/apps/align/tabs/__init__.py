"""The tabs of the alignment app."""
