"""One file for each protocol that a server may speak, and what they share."""
