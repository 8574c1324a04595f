"""The simulator in CUDA. One kernel runs many steps, and the host waits for it only about twice a second."""
