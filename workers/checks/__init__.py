"""What one try of a check reads: true, false, or cannot tell."""
