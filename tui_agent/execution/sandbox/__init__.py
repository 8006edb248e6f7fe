"""Where a command runs unasked: what it may not see or change, and the means to that."""
