import numpy as np
import pandas as pd
import pytest

from gpubio import InputError, bench
from gpubio.bench import cases


@pytest.mark.parametrize("analysis", cases.WORKLOADS)
def test_every_contestant_is_right_and_a_wrong_answer_is_caught(device, analysis):
    workload = cases.WORKLOADS[analysis]
    size = workload.sizes[2 * (analysis in ("pbn", "hmmsearch"))]
    table = bench.curves(analysis, sizes=[size], repeats=1, max_seconds=1e6, device=device, threads=2)
    assert list(table["contestant"]) == ["baseline", "one thread", "all threads", "GPU"][: 3 + (device == "gpu")]
    assert table["is_right"].all()
    case = workload.case(size)
    answer = case.run_gpubio(device=device, progress=False)
    assert not case.is_right((answer[0] * 0.7, answer[1]) if isinstance(answer, tuple) else answer * 0.7, answer)


def test_slow_contestants_drop_out():
    assert bench.curves("epistasis", sizes=[3200], max_seconds=1e-9, device="cpu").empty


def test_the_bar_moves_through_the_whole_measurement():
    updates = []
    bench.curves("epistasis", sizes=[8, 12], repeats=1, device="cpu", threads=1, progress=updates.append)
    fractions = {update.stage: update.fraction for update in updates if "SNPs" in update.stage}
    assert list(fractions.values()) == [0, 0.25, 0.5, 0.75]
    assert "one thread, SNPs = 12" in fractions


@pytest.mark.parametrize(
    ("gpu", "size"), [([2, 2, 2], 100), ([0.5, 1, 1], 10), ([0.5, 3, 9], None), ([0.9, 2.1, 3.9], None)]
)
def test_where_the_gpu_overtakes(gpu, size):
    table = pd.DataFrame({"size": [10, 100, 1000] * 2, "contestant": np.repeat(["all threads", "GPU"], 3)})
    assert bench.overtakes(table.assign(seconds=[1, 2, 4, *gpu])) == pytest.approx(size)


def test_the_recorded_curves_are_complete_and_right():
    table = bench.recorded()
    assert table["is_right"].all()
    assert table.groupby("analysis")["contestant"].nunique().to_dict() == dict.fromkeys(cases.WORKLOADS, 4)


@pytest.mark.parametrize(("options", "message"), [({"sizes": 5}, "give a list"), ({"sizes": [10**9]}, "from 3 to")])
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        bench.curves("epistasis", **options)
