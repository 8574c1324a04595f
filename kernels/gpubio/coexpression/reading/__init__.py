"""Reading expression tables, traits and gene lists."""
