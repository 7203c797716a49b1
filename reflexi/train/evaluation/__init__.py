"""Runs the real agent on tasks, and sums up how it did."""
