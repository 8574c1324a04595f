"""A small job for each of the seven apps, for the tests that all of them must pass."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

import pandas as pd
import pytest

import gpubio_widgets
from gpubio import Cancelled, align, cell, epistasis, hmmsearch
from gpubio_widgets.shell import Update
from gpubio_widgets.shell.runner import Runner
from tests.coexpression.conftest import make_table, make_traits
from tests.widgets.driving import User, until


def coexpression_app(**options):
    table = make_table().head(120)
    return gpubio_widgets.CoexpressionApp(table, traits=make_traits(table), power=6, min_module_size=10, **options)


def epistasis_app(**options):
    study = epistasis.simulate(snps=8, cases=200, controls=200)
    return gpubio_widgets.EpistasisApp(study, max_order=2, permutations=20, **options)


def pbn_app(**options):
    return gpubio_widgets.PbnApp(perturbation=0.01, precision=0.01, **options)


def cell_app(**options):
    return gpubio_widgets.CellApp(cell.example("binding", volume=1), time=1, **options)


def hmmsearch_app(**options):
    proteins = b">".join(hmmsearch.example()[1].read_bytes().split(b">")[:300])
    return gpubio_widgets.HmmsearchApp(None, proteins, **options)


def align_app(**options):
    genome = align.simulate_genome(150_000)
    simulated = align.simulate_reads(genome, pairs=300)
    return gpubio_widgets.AlignApp(genome, simulated.reads, simulated.mates, **options)


def speedup_app(**options):
    return gpubio_widgets.SpeedupApp("epistasis", sizes=[8], repeats=1, max_seconds=60, **options)


@dataclass(frozen=True)
class Case:
    make: Callable
    variable: str
    """The name that the Export tab's code gives the result."""
    table_of: Callable
    change: tuple[str, object]
    """A control and a value for it that make it another job."""

    async def user(self, **options):
        return await User.of(self.make(**{"device": "cpu"} | options))

    async def user_after_a_run(self, **options):
        user = await self.user(**options)
        await user.press("Run")
        return user

    def assert_same(self, one, other):
        pd.testing.assert_frame_equal(self.table_of(one), self.table_of(other))

    async def assert_the_code_reproduces(self, user):
        self.assert_same((await user.run_python(**user.objects_given))[self.variable], user.app.result)


ANALYSES = {
    "coexpression": Case(coexpression_app, "network", lambda result: result.genes, ("Correlation", "spearman")),
    "epistasis": Case(epistasis_app, "models", lambda result: result.summary, ("Seed", 5)),
    "pbn": Case(pbn_app, "steady_state", lambda result: result.table, ("Seed", 5)),
    "cell": Case(cell_app, "run", lambda result: result.counts, ("Replicates", 3)),
    "hmmsearch": Case(hmmsearch_app, "hits", lambda result: result.domains, ("Seed", 5)),
    "align": Case(align_app, "mapped", lambda result: result.coverage, ("Repeat cap", 4)),
}
APPS = ANALYSES | {
    "speedup": Case(speedup_app, "curves", lambda curves: curves[["size", "contestant", "is_right"]], ("Sizes", "9"))
}


class Hold:
    """While it is on, a run waits at its first report of work done, or else at its end. Cancel still reaches it."""

    def __init__(self):
        self.is_reached = threading.Event()
        self._is_over = threading.Event()
        perform = Runner.perform

        def held(runner, label, work, **how):
            return perform(runner, label, functools.partial(self._run, work) if label == "Running" else work, **how)

        self._patch = mock.patch.object(Runner, "perform", held)

    def __enter__(self):
        self._patch.start()
        return self

    def __exit__(self, *_):
        self._patch.stop()
        self._is_over.set()

    def _run(self, work, progress):
        def report(update):
            progress(update)
            while update.fraction > 0 and not self._is_over.wait(0.01):
                self.is_reached.set()
                progress(update)

        result = work(report)
        report(Update("ending", 1.0, False, {}))
        return result


@contextlib.asynccontextmanager
async def during_a_run(user):
    """Yields the task of a cell that awaits the run, once that is under way. The run goes on when the block ends."""
    with Hold() as hold:
        awaiting = asyncio.ensure_future(user.app.run())
        await until(lambda: hold.is_reached.is_set() or awaiting.done())
        assert not awaiting.done(), user.error
        yield awaiting
    await asyncio.wait([awaiting])
    await user.settle()


async def cancel_a_run(user):
    async with during_a_run(user) as awaiting:
        await user.press("Cancel")
        with pytest.raises(Cancelled, match=r"^The run was cancelled\.$"):
            await awaiting
        assert user.status == "Cancelled."
