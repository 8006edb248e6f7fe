"""Requests through the openai package, which an interrupt can always end."""
