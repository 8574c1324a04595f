"""The steps of a search: scoring profiles, filtering, defining domains and applying thresholds."""
