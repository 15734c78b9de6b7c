"""The ways in over HTTP, besides Slack's own."""
