"""Each place for a file in the cell, hmmsearch and align commands names what it was given instead."""

import gzip
import io
import zipfile
from pathlib import Path

import pytest

from gpubio import align, hmmsearch
from tests.runtime.test_file_types import TEXTS

FILE = "mes données/é 1.txt"
PLACES = {
    "model": (["cell", FILE], ["SBML model", "Smoldyn", "reaction model"]),
    "profiles": (["hmmsearch", FILE, hmmsearch.example()[1]], ["profiles"]),
    "targets": (["hmmsearch", hmmsearch.example()[0], FILE], ["FASTA"]),
    "reference": (["index", FILE, "-o", "index"], ["FASTA"]),
    "reads": (["align", align.example()[0], FILE], ["FASTA", "FASTQ"]),
}


def workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("[Content_Types].xml", "")
        archive.writestr("xl/workbook.xml", "")
    return content.getvalue()


@pytest.mark.parametrize("place", PLACES)
def test_the_cause_is_named(command, place):
    arguments, own = PLACES[place]
    files = {kind: text.encode() for kind, text in TEXTS.items() if kind not in own}
    files |= {"PLINK": b"l\x1b\1\0", "is empty": b"", "incomplete": gzip.compress(TEXTS[own[0]].encode())[:-9]}
    files["byte-order mark"] = TEXTS[own[0]].encode("utf-16-le")
    files["without a byte-order mark"] = TEXTS[own[0]].encode("utf-16-be")
    files["Excel"] = workbook()
    if place == "model":
        files["Boolean network, for gpubio pbn"] = files.pop("SBML-qual")
    assert "There is no file" in command(*arguments).err
    Path(FILE).parent.mkdir()
    for cause, content in files.items():
        Path(FILE).write_bytes(content)
        outcome = command(*arguments)
        assert (outcome.code, "é 1.txt" in outcome.err) == (2, True)
        assert cause in outcome.err
