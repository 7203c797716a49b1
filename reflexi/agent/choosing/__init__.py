"""From the candidates that pass to the one patch that is proposed."""
