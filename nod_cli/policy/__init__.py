"""`nod policy`: try the rules without running anything."""
