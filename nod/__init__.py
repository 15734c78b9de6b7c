"""What the bot and the workers share. It imports neither."""
