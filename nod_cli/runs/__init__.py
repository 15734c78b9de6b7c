"""`nod runs`: the stored conversations."""
