"""Makes the labelled patches on which doubt is measured, and fits its weights."""
