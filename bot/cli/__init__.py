"""The nod command."""
