"""The sequences, profiles and hits that the steps of a search pass to each other."""
