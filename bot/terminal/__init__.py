"""The terminal as a way in and out, for `nod chat`."""
