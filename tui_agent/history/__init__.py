"""The record of every change, and the ways to take one back."""
