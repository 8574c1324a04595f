"""Running an analysis: progress and Cancel, time and memory limits, pieces of work, and checkpoints."""
