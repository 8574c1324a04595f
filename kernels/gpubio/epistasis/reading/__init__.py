"""From users' files, tables and arrays to ``Genotypes``. The entry point is ``study.read_genotypes``."""
