"""Running both sides, and a private Redis, from one command."""
