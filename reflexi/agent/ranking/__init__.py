"""From the patches that were tried to the one that is proposed."""
