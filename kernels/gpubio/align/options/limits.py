"""The limits that the kernels set on reads, seeds and inserts."""

LONGEST_READ = 1000
"""In bases. The extension kernels keep a position in the read in 10 bits, so a longer read is aligned in windows."""
MOST_BASES_IN_A_READ = 500_000
"""Bounds the memory of one record, and the time that a file without line ends can take."""
MOST_LOCATIONS = 1024
"""The most seed locations that one pass tries for one read. They must fit in a GPU's shared memory."""
LONGEST_INSERT = 100_000
"""Bounds the table of pairing bonuses, and the time that is spent looking for a mate."""
