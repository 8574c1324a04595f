"""Every option of the aligner's functions, commands and app, with its default, range and help."""
