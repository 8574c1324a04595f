"""One app for each analysis, and one for the speed-up curves."""
