"""The append-only record of each conversation, in Redis."""
