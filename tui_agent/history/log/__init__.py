"""What happened: appending to the record, and reading it back."""
