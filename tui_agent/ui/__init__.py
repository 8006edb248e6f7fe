"""The Textual app. Widgets render and send intents; they hold no undo or agent logic."""
