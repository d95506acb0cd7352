"""The loop IR: expressions and their arithmetic, tensor expressions, loop passes and C text."""
