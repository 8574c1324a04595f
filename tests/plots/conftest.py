import importlib.util

# The kernels' tests also run where the notebook stack is not installed.
collect_ignore_glob = [] if importlib.util.find_spec("holoviews") else ["test_*.py"]
