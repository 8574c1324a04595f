"""The steps of the method, from a model's rate constants to the particles' history."""
