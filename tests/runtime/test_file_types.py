import pytest

from gpubio.runtime.files.file_types import what_it_looks_like

SBML = """<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1"{}><model/></sbml>"""
TEXTS = {
    "FASTA": ">chr1 first\nACGT\n",
    "FASTQ": "@read\nACGT\n+\n>III\n",
    "SAM": "read\t0\tchr1\t5\t60\t4M\t*\t0\t0\tACGT\tIIII\n",
    "profiles": "HMMER3/f [3.4]\nNAME  one\n",
    "multiple alignment": "# STOCKHOLM 1.0\n",
    "SBML model": SBML.format(""),
    "SBML-qual": SBML.format(
        ' xmlns:qual="http://www.sbml.org/sbml/level3/version1/qual/version1" qual:required="true"'
    ),
    "Smoldyn": "# Lotka\ndim 3\nspecies fox\n",
    "reaction model": "Regions\ncell 1\nReagents\nA 1\nReactions\n",
    "Boolean network": "# cycle\ntargets, factors\nA, B\n",
    "VCF": "##fileformat=VCFv4.2\n",
    "web page": "<!DOCTYPE html>\n<html>",
}


@pytest.mark.parametrize("kind", TEXTS)
def test_text_is_named_however_it_was_saved(kind):
    text = TEXTS[kind]
    for head in (text.encode(), text.encode("utf-16"), ("\n" + text).replace("\n", "\r\n").encode("utf-8-sig")):
        assert kind in what_it_looks_like(head)


@pytest.mark.parametrize(
    ("kind", "head"),
    [("BAM", b"BAM\1"), ("PLINK", b"l\x1b\1"), ("HDF5", b"\x89HDF\r\n"), ("PDF", b"%PDF-1.7"), ("binary", b"\1\0")],
)
def test_binary_files_are_named(kind, head):
    assert kind in what_it_looks_like(head)


@pytest.mark.parametrize(
    "table", [b"", b"gene,a,b\nTP53,1,2\n", b"PAR1\t1\t2\t3\t4\t5\t6\n", b">65,<65\n1,2\n", b"@id\tx\n1\t2\n"]
)
def test_tables_are_not_taken_for_anything(table):
    assert what_it_looks_like(table) is None
