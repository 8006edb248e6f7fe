"""The turns on the screen, and the keys that take them back."""
