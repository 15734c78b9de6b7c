"""The loop, and the steps that it takes."""
