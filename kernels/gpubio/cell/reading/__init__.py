"""Readers of reaction models: the native format, Smoldyn's configuration files and SBML."""
