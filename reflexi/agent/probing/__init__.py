"""Tries code on inputs that no test gives it, by writing small tests that only the sandbox sees."""
