"""What is analysed, and the array layouts that the kernels and the method share."""
