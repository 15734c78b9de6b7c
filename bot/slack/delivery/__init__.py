"""Makes Slack show what the journal says, without losing or doubling a message."""
