"""The steps of the analyses. They run on any device, through ``backend``."""
