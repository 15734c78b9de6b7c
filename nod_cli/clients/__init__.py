"""The commands that ask a running Nod over HTTP. They read no config and need no Redis."""
