"""The ways of proposing a patch. Anything may propose, and one strict judge decides."""
