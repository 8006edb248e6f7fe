"""The one transaction that changes files, and what keeps the store sound."""
