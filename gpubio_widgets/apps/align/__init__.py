"""The short-read alignment app."""
