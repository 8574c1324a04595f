import threading

import pytest

from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.pieces import Codec, Shared
from gpubio.runtime.plans import open_job


def test_only_a_checkpoint_costs_checksums_and_encoding(tmp_path):
    def run(checkpoint):
        calls = []
        codec = Codec(lambda total: calls.append("encode") or {"total": total}, lambda plain: plain["total"])
        with open_job(JobOptions("cpu", checkpoint=checkpoint)) as job:
            job.executor.begin("sums", lambda: calls.append("identity") or {})
            job.executor.share(Shared(lambda job: job, ()))
            batches = iter([range(3), range(5)])
            found = job.executor.over_stream(
                "numbers", lambda _, part: calls.append("work") or [sum(part)], batches, max, codec=codec
            )
            assert list(found) == [(range(3), [3]), (range(5), [10])]
        return calls

    assert run(None) == ["work", "work"]
    assert run(tmp_path) == ["identity", "work", "encode", "work", "encode"]
    assert run(tmp_path) == ["identity"]


def test_a_piece_may_finish_on_another_thread_while_the_next_starts():
    second_has_run = threading.Event()

    def finish(number):
        if number == 1:
            second_has_run.set()
        return [(number, second_has_run.wait(30))]

    with Job("cpu", 2) as job:
        job.executor.share(Shared(repr, ()))
        found = job.executor.over_stream(
            "numbers", lambda _, part: [job.threads.submit(finish, part[0])], iter([[0], [1], [2]]), len, ahead=1
        )
        assert [results for _, results in found] == [[(0, True)], [(1, True)], [(2, True)]]


@pytest.mark.parametrize(
    ("progress", "expected"), [("pieces", {0, 0.5, 1}), ("work", {0.25, 0.5, 0.75, 1}), ("own", {0.5}), ("none", {0})]
)
def test_what_moves_the_progress_bar(progress, expected):
    fractions = set()
    with Job("cpu", 1, lambda update: fractions.add(update.fraction)) as job:
        job.executor.share(Shared(repr, ()))
        assert (
            len(list(job.executor.over("all", lambda *_: [job.report(0.5)], range(2), lambda *_: 1, progress=progress)))
            == 2
        )
    assert fractions == expected
