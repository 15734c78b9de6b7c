"""All that is kept in Redis. No other package talks to it."""
