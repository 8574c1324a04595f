"""The tabs of the Boolean network app."""
