"""Writers of hmmsearch's own output formats, and of GFF3."""
