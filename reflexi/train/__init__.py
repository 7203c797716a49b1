"""Repair tasks, their makers, and evaluation."""
