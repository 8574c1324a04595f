"""Published networks, random networks, and a tiny run that compiles the kernels."""
