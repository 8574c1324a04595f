"""Pairs and single reads in one file give the same records wherever they are aligned."""

import pytest

import gpubio
from gpubio.align import sizing
from tests.align.genomes import sam_of
from tests.align.test_interleaved import joined, with_losses
from tests.align.test_mapping import repetitive
from tests.cluster.jobs import watching


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setitem(sizing.READS_IN_A_BATCH, "cpu", 100)
    inputs = repetitive("pbat")[0], joined(with_losses("pbat", 500)[:1000])
    return lambda **options: sam_of(*inputs, **{"interleaved": True, "bisulfite": True, "device": "cpu"} | options)


def test_on_a_cluster(run, client):
    assert run(client=client) == run()


@pytest.mark.parametrize("last", [1, 4])
def test_after_a_stop_before_or_among_the_pairs(run, tmp_path, last):
    def stop(count):
        if count == last:
            raise gpubio.Cancelled

    with watching(stop), pytest.raises(gpubio.Cancelled):
        run(checkpoint=tmp_path, threads=1)
    assert run(checkpoint=tmp_path) == run()
    with pytest.raises(gpubio.InputError, match="another job"):
        run(checkpoint=tmp_path, interleaved=False)
