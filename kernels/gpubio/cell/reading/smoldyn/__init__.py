"""The reader of Smoldyn's configuration files."""
