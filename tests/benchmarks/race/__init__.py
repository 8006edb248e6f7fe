"""Terminal coding agents, side by side against a scripted model."""
