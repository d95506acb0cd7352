"""The kernel interface, what all generators share, and the kernels in portable C."""
