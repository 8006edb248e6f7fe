"""The Agent Client Protocol, for editors. It needs the `acp` extra."""
