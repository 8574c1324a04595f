"""The epistasis app."""
