import gzip
import io
import shutil
import subprocess
from pathlib import Path

import pyhmmer
import pytest

from gpubio import InputError
from gpubio.hmmsearch import build_profile, examples, read_profiles

ROWS = {
    "one": "MKVLAAGIVGLPNVGKSTLFNALT--KAGIEAANYPFCTIEP",
    "two": "MSL-KCGIVGLPNVGKSTLFNALTESRAAQAENYPFCTIDPN",
    "three": "--MLKAGIVGRPNVGKSTLFNRLV--GKRDAIVSDYPGVTRD",
    "four": "MRLPVVAIVGRPNVGKSTLFNRIA--GERISIVEDXPGVTRD",
}
LINES = "".join(f"{name:10}{row}\n" for name, row in ROWS.items())
FORMS = {
    "afa": "".join(f">{name} a protein\n{row[:30]}\n{row[30:]}\n" for name, row in ROWS.items()),
    "sto": f"# STOCKHOLM 1.0\n\n{LINES}//\n",
    "aln": f"CLUSTAL W (1.83) multiple sequence alignment\n\n{LINES}{' ' * 20}**\n\n",
    "phy": f" 4 42\n{LINES}",
}
# Most rows have an insertion, which hmmbuild moves to the left and makes a node of.
INSERTED = dict(zip(ROWS, ["..w", "kh.", ".dp", "..."], strict=True))
DOTTED = "".join(f">{name}\n{row[:20]}{INSERTED[name]}{row[20:]}\n" for name, row in ROWS.items())
A2M = {"a2m": DOTTED, "a3m": DOTTED.replace(".", "")}
LUXC = Path(pyhmmer.__file__).parent / "tests/data/msa/LuxC.sto"


def model(hmm):
    text = io.BytesIO()
    hmm.write(text)
    return text.getvalue().partition(b"STATS")[2]


@pytest.mark.skipif(not shutil.which("hmmbuild"), reason="needs HMMER")
@pytest.mark.parametrize("form", [*FORMS, *A2M, "LuxC"])
def test_equals_hmmbuild(form, tmp_path):
    path = LUXC if form == "LuxC" else tmp_path / f"family.{form}"
    if form != "LuxC":
        path.write_text((FORMS | A2M)[form])
    told = ["--informat", "a2m"] if form == "a3m" else []
    subprocess.run(["hmmbuild", "--amino", *told, tmp_path / "out.hmm", path], check=True, capture_output=True)
    expected = read_profiles(tmp_path / "out.hmm").hmms[0]
    built = build_profile(path)
    assert (built.name, model(built)) == (expected.name, model(expected))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_profile(form, tmp_path):
    path = tmp_path / "my family.txt.gz"
    path.write_bytes(gzip.compress(FORMS[form].replace("\n", "\r\n").encode("utf-16")))
    assert build_profile(path).name == "my_family"
    assert model(build_profile(path)) == model(build_profile(FORMS[form])) == model(build_profile(ROWS))


def test_alignments_of_other_libraries():
    text = FORMS["sto"]
    theirs = pyhmmer.easel.MSAFile(io.BytesIO(text.encode()), digital=True).read()
    biopython = pytest.importorskip("Bio.AlignIO").read(io.StringIO(text), "stockholm")
    assert model(build_profile(theirs)) == model(build_profile(biopython)) == model(build_profile(ROWS))
    assert theirs.name is None


def test_a3m_insertions():
    rows = {name: row[:24] + row[24:26].lower().strip("-") + row[26:] for name, row in ROWS.items()}
    assert build_profile(rows).M == build_profile(ROWS).M


def test_what_hh_suite_and_colabfold_add_to_a3m_is_skipped():
    added = f"#42\t1\n>ss_dssp\n{'C' * 42}\n>ss_conf\n{'9' * 42}\n{A2M['a3m']}\0"
    assert model(build_profile(added)) == model(build_profile(A2M["a3m"]))


@pytest.mark.parametrize("shape", ["{}", ">query\n{}\n", "{}\n"])
def test_one_sequence_scores_as_phmmer(shape):
    with pyhmmer.easel.SequenceFile(examples.example()[1], digital=True) as file:
        proteins = file.read_block(sequences=200)
    hmm = build_profile(shape.format(proteins[5].textize().sequence))
    ours = next(pyhmmer.hmmsearch(hmm, proteins, cpus=1))
    theirs = next(pyhmmer.phmmer(proteins[5], proteins, cpus=1))
    assert hmm.name == "query"
    assert [(hit.name, hit.score, hit.evalue) for hit in ours] == [(hit.name, hit.score, hit.evalue) for hit in theirs]


def test_a_final_stop_is_a_node_as_in_phmmer_and_no_cause_for_a_warning():
    hmm = build_profile(">q\nMKVLAAGIDEWRT*\n")
    assert (hmm.M, read_profiles(hmm).notes) == (14, [])


def test_names():
    assert build_profile("MKVLWHE", name="peptide").name == "peptide"
    assert build_profile({"only": "MKV-LWHE"}).name == "only"
    assert build_profile(FORMS["sto"].replace("\n\n", "\n#=GF ID GTPase\n")).name == "GTPase"
    assert build_profile(ROWS).command_line is None
    with pytest.raises(InputError, match="one word"):
        build_profile(ROWS, name="two words")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({**ROWS, "short": "MKV"}, r"5 \('short'\).* 3 columns .* 42\. Align"),
        ({"a": "MKV", "b": "M?V"}, r"'b'.*'\?' in column 2"),
        ({"a": "ACGT" * 9, "b": "ACGA" * 9}, "DNA"),
        ({"a": "---", "b": "---"}, "no residues"),
        ({}, "no sequences"),
        (">a\n", "no residues"),
        (FORMS["sto"] * 2, "exactly one"),
        (FORMS["sto"][:-30], "Cannot read"),
        ("some, notes\nof mine\n", "Cannot read"),
        (examples.example()[0], "HMMER profiles"),
        ("missing.sto", "no file"),
        (3, "from int"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(InputError, match=message):
        build_profile(source)


def test_missing_example_proteome(monkeypatch):
    monkeypatch.setattr(examples, "_PROTEOME", "absent.faa")
    with pytest.raises(InputError, match="pip install"):
        examples.example()
