"""The pre-commit hook. Each step imports the next only when it is needed, so that most commits pay little."""
