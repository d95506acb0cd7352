"""Running compiled models to check and to measure them."""
