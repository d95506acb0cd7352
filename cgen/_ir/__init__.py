"""What a model is: Relay, its operators, the loops that compute them, and the interpreter."""
