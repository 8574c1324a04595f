"""The reader of SBML files."""
