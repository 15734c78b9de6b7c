"""Nod's own tools for outside systems. `table.py` lists the toolsets, and `toolset.py` says what one is."""
