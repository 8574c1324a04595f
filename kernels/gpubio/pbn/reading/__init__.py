"""Reads networks in the formats of BoolNet, ASSA-PBN and SBML-qual, and the expressions of rules and queries."""
