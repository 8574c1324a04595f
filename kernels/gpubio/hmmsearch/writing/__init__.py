"""hmmsearch's own output formats."""
