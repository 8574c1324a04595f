"""Writers of trajectories and of other simulators' text files."""
