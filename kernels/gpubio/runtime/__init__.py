"""What all analyses share: devices, compilation, progress, files, tables, results and errors. Not public."""
