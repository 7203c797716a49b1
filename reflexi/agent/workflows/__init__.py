"""The jobs that a user can ask for."""
