"""Text on its way from and to Slack."""
