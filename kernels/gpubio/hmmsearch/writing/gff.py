"""Each protein's domains as GFF3 features."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_NOT_IN_ID = re.compile(r"[^a-zA-Z0-9.:^*$@!+_?|-]")
_NOT_IN_VALUE = re.compile(r"[\x00-\x1f\x7f%;=&,]")


def features(table: "pd.DataFrame") -> Iterator[str]:
    """Yield the lines for a table from ``Hits.by_protein``. A feature spans the alignment, and scores its i-Evalue."""
    yield "##gff-version 3\n"
    # Proteins that share a name are one sequence to a reader, so it must hold the features of them all.
    for name, length in table.groupby("target", sort=False)["target_length"].max().items():
        yield f"##sequence-region {_escaped(name, _NOT_IN_ID)} 1 {length}\n"
    for number, row in enumerate(table.itertuples(), 1):
        yield _line(number, row)


def _line(number: int, row: Any) -> str:
    profile = _escaped(row.profile, _NOT_IN_VALUE)
    attributes = {
        "ID": f"domain{number}",
        "Name": profile,
        "Target": f"{profile.replace(' ', '%20')} {row.profile_from} {row.profile_to}",
        "accession": _escaped(row.accession, _NOT_IN_VALUE),
        "bits": f"{row.score:.1f}",
        "env_from": row.env_from,
        "env_to": row.env_to,
        "included": str(row.included).lower(),
        "clan": _escaped(getattr(row, "clan", ""), _NOT_IN_VALUE),
        "Note": _escaped(row.profile_description, _NOT_IN_VALUE),
    }
    place = _escaped(row.target, _NOT_IN_ID), "gpubio", "protein_hmm_match", row.ali_from, row.ali_to
    tags = ";".join(f"{tag}={value}" for tag, value in attributes.items() if value != "")
    return "\t".join(map(str, (*place, f"{row.i_evalue:.2g}", ".", ".", tags))) + "\n"


def _escaped(text: Any, reserved: re.Pattern[str]) -> str:
    return reserved.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), text)
