"""Graph passes: functions from typed Relay to typed Relay that computes the same."""
