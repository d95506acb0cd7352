"""The loop IR as ISO C99 without undefined behaviour."""
