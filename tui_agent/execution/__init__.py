"""Starting commands: plainly or in a sandbox, with a witness to what they write."""
