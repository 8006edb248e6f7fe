"""The turn loop, with its queue, events, approvals and context."""
