"""Dialogs: lists to pick from, the setup, and the questions of a take-back."""
