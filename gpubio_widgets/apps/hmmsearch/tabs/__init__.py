"""The tabs of the profile search app."""
