"""What is simulated: the model, its geometry, and the arrays that describe a run."""
