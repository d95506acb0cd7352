"""From a program of layers to C: kernels, the memory plan and the text."""
