"""A conversation: its events, and what is derived from them. Pure: no Redis and no I/O."""
