"""What the commands that only look have to say, as plain data."""
