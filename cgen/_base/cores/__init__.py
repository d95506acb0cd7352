"""What describes a core: its instructions, its timing and its flash."""
