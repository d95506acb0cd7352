"""Generated C as a library for a build system, and the rules that regenerate it."""
