"""The public functions, and the plans that they and the commands run."""
