"""All that thinks and acts. Nothing here knows Slack."""
