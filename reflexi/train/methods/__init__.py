"""The training methods. Each wires trl or transformers to the agent's prompts and runner."""
