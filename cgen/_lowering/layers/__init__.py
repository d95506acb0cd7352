"""The program of layers: first order, static shapes, explicit loops and branches."""
