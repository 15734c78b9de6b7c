"""Model APIs, behind one interface."""
