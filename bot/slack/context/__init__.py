"""What the model is shown besides the request: the thread around it, and attached files."""
