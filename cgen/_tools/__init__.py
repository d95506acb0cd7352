"""What users call: compiling, running, checking, reporting, packaging and the command."""
