"""Rewrites of what a model shows to firmware, from Relay to Relay, before it is lowered."""
