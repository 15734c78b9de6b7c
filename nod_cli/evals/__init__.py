"""`nod eval`: record real runs as cases, and replay them against any model with no effect."""
