"""Dialogs that the user opens: lists to pick from, help and setup."""
