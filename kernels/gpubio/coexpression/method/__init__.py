"""The steps of the method, from expression values to modules."""
