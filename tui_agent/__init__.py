"""A terminal coding agent that you can always take back."""
