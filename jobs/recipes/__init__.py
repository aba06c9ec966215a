"""The recipe schema, its loader, and the built-in recipes."""
