"""Slash commands. To add one, write its function and list it in `registry.py`."""
