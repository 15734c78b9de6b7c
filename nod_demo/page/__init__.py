"""The web page that shows the Slack stand-in."""
