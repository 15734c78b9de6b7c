"""nod.toml and the environment."""
