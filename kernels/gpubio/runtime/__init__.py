"""What all analyses share: devices, compilation, jobs, files, options, results and errors. It is not public."""

from pathlib import Path

VERSION = "0.2.0"
ANALYSES = ("coexpression", "epistasis", "pbn", "cell", "hmmsearch", "align")
PACKAGE_FOLDER = next(folder for folder in Path(__file__).parents if folder.name == "gpubio")
