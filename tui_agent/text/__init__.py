"""Bytes as text, and the differences between texts. No disk and no store."""
