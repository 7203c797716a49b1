"""What outlasts a run: settings, saved runs and undo records."""
