"""The interfaces that people use. They hold no logic of their own."""
