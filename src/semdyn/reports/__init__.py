"""Results as people and programs read them: web pages, text for the terminal, and JSON."""
