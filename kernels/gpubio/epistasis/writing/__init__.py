"""From what a search found to tables and files."""
