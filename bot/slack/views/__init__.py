"""What people see: pure functions from a conversation's state to Slack blocks."""
