"""A workspace's `Project`, and a `Session` for any front end to drive."""
