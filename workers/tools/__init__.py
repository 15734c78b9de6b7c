"""Every kind of tool, behind one interface."""
