"""The review screen, its commit dialog, and a bisect's progress and finding."""
