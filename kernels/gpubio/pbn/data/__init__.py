"""What is analysed: a network, its dynamics, and the arrays that the kernels work on."""
