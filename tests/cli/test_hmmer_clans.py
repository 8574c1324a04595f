"""Overlaps that are resolved by Pfam's clans."""

import gzip
import itertools
import random
from pathlib import Path

import pandas as pd
import pytest

from gpubio import InputError, hmmsearch
from tests.hmmsearch.families import small_hits, small_search, write_inputs


def dat_file(clan_of, nested=()):
    return "".join(
        f"# STOCKHOLM 1.0\n#=GF ID   {name}\n#=GF DE   ID of a CL family\n#=GF GA   27.00; 27.00;\n#=GF TP   Domain\n"
        + "".join(f"#=GF NE   {inner}\n" for outer, inner in nested if outer == name)
        + (f"#=GF CL   {clan}\n" if clan else "")
        + "//\n"
        for name, clan in clan_of.items()
    )


def by_pfam_scans_rule(domtblout, clan_of, nested):
    """A plain twin that works, as pfam_scan does, on what hmmscan prints."""
    rows = [line.split() for line in domtblout.splitlines() if not line.startswith("#")]
    kept = []
    for row in sorted(rows, key=lambda row: float(row[12])):
        protein, family, start, end = row[3], row[0], int(row[17]), int(row[18])
        rivals = [
            other
            for other in kept
            if other[0] == protein and clan_of[family] and clan_of[family] == clan_of[other[1]]
            if (family, other[1]) not in nested and (other[1], family) not in nested
        ]
        if not any(start <= other[3] and other[2] <= end for other in rivals):
            kept.append((protein, family, start, end))
    return sorted(kept)


@pytest.fixture(scope="module")
def scanned():
    """Copies of two profiles tie with them."""
    hmms, sequences = small_search()
    copies = [hmm.copy() for hmm in hmms[:2]]
    for hmm, name in zip(copies, ("A_copy", "z_copy"), strict=True):
        hmm.name = name
    return hmmsearch.scan(hmms + copies, sequences, cutoffs="gathering")


@pytest.mark.parametrize("seed", range(4))
def test_overlaps_are_resolved_as_in_pfam_scan(scanned, tmp_path, seed):
    chance = random.Random(seed)
    names = list(scanned.funnel["profile"])
    clan_of = {name: chance.choice(["CL0023"] * 4 + ["CL0025", ""]) for name in names}
    nested = set(chance.sample(list(itertools.permutations(names, 2)), 15))
    (tmp_path / "dat.gz").write_bytes(gzip.compress(dat_file(clan_of, nested).replace("\n", "\r\n").encode()))
    scanned.write_domtblout(tmp_path / "domains")
    table = scanned.by_protein(clans=tmp_path / "dat.gz")
    found = sorted(table[["target", "profile", "ali_from", "ali_to"]].itertuples(index=False, name=None))
    assert found == by_pfam_scans_rule((tmp_path / "domains").read_text(), clan_of, nested)
    assert len(scanned.by_protein()) < len(table) < len(scanned.domains)
    assert list(table["clan"]) == [clan_of[name] for name in table["profile"]]


def test_each_family_has_its_accession_and_description():
    table = small_hits().by_protein()
    about = {(hmm.name, hmm.accession, hmm.description) for hmm in small_search()[0]}
    assert set(table[["profile", "accession", "profile_description"]].itertuples(index=False, name=None)) <= about


def test_the_commands_resolve_by_clan(command, tmp_path):
    inputs = write_inputs(tmp_path, *small_search())
    Path("dat").write_text(dat_file({hmm.name: "CL1" if "A" in hmm.name else "" for hmm in small_search()[0]}))
    assert command("hmmsearch", "--clans", "dat", "--by-protein", "p.csv", *inputs).code == 0
    assert command("hmmscan", "--cut_ga", "--clans", "dat", "--by-protein", "p.gff3", *inputs).code == 0
    assert list(pd.read_csv("p.csv")["ali_to"]) == list(small_hits().by_protein(clans="dat")["ali_to"])
    assert "clan=CL1;Note=Histidine kinase-%2C DNA gyrase B-%2C and HSP90-like ATPase\n" in Path("p.gff3").read_text()
    Path("other").write_text(dat_file({"unknown": "CL1"}))
    Path("short").write_text(Path("dat").read_text()[:-20])
    refusals = {
        "--clans dat": "Give both",
        "--clans dat --by-protein dat": "dat",
        "--clans other --by-protein q": "none of the profiles",
        "--clans short --by-protein q": "cut short",
        "--clans profiles.hmm --by-protein q": "does not describe Pfam's families",
    }
    for flags, message in refusals.items():
        outcome = command("hmmscan", *flags.split(), *inputs)
        assert (outcome.code, outcome.out, message in outcome.err) == (2, "", True)
    with pytest.raises(InputError):
        small_hits().write_by_protein("dat", clans="dat")
    assert Path("dat").read_text().startswith("# STOCKHOLM")
