"""Nod's own tools. They act on the conversation, so they live beside the loop."""
