"""From users' files, tables and arrays to ``Genotypes``."""

from gpubio.epistasis.reading.study import read_genotypes

__all__ = ["read_genotypes"]
