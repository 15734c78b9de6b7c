"""Nod against local stand-ins for Slack and a model."""
