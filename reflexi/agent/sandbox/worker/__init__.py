"""The worker. It runs in the sandbox, in the project's interpreter: Python 3.8 or later, standard library only."""
