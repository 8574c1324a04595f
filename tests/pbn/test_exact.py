import numpy as np
import pytest
from hypothesis import given

from gpubio import Cancelled, InputError, pbn
from gpubio.pbn.method import exact, transitions
from gpubio.pbn.method.state_space import StateSpace
from gpubio.runtime.compute import host
from gpubio.runtime.jobs.job import Job
from tests.pbn import twins
from tests.pbn.small_networks import dynamics_of, expected, node_queries, random_dynamics, rules, state_queries


def long_run(dynamics, queries_of=node_queries):
    with Job("cpu") as job:
        values, residual = exact.long_run(job, dynamics, queries_of(dynamics))
    assert residual < 1e-11
    return values


def over_time(dynamics, times, queries_of=node_queries):
    with Job("cpu") as job:
        return exact.over_time(job, dynamics, queries_of(dynamics), times)


def ring(nodes):
    return rules(f"n{node}, n{(node + 1) % nodes}" for node in range(nodes))


@given(random_dynamics())
def test_long_run_is_that_of_the_dense_matrix(dynamics):
    np.testing.assert_allclose(
        long_run(dynamics, state_queries), twins.long_run_distribution(dynamics), rtol=0, atol=1e-8
    )


@given(random_dynamics())
def test_time_course_is_that_of_the_dense_matrix(dynamics):
    times = [7, 0, 1, 7, 2]
    matrix = twins.transition_matrix(dynamics)
    distributions = [
        twins.product_distribution(dynamics.start) @ np.linalg.matrix_power(matrix, time) for time in times
    ]
    np.testing.assert_allclose(over_time(dynamics, times, state_queries), distributions, rtol=0, atol=1e-12)


@pytest.mark.parametrize("extra", [[], ["coin, 1, 0.5", "coin, 0, 0.5"]])
def test_a_long_period_is_averaged_over(extra):
    carries = [" & ".join(["1", *(f"n{lower}" for lower in range(node))]) for node in range(9)]
    counter = [f"n{node}, n{node} & !({carry}) | !n{node} & {carry}" for node, carry in enumerate(carries)]
    dynamics = dynamics_of(rules(counter + extra), start={f"n{node}": 0 for node in range(9)})
    np.testing.assert_allclose(long_run(dynamics), 0.5, atol=1e-9)


def test_clamps_take_no_bit_of_the_state():
    dynamics = dynamics_of(ring(60), perturbation=0.01, clamp={f"n{node}": node % 2 for node in range(3, 60)})
    assert long_run(dynamics)[3:].tolist() == [node % 2 for node in range(3, 60)]


def test_more_states_than_one_block():
    start = {f"n{node}": node / 20 for node in range(18)}
    np.testing.assert_allclose(over_time(dynamics_of(ring(18), start=start), [1])[0], np.roll([*start.values()], -1))


def test_choices_in_every_node_need_no_full_matrix():
    lines = [f"n{node}, {sign}n{(node + 1) % 15}, {p}" for node in range(15) for sign, p in [("", 0.9), ("!", 0.1)]]
    dynamics = dynamics_of(rules(lines), start={f"n{node}": 1 for node in range(15)})
    np.testing.assert_allclose(over_time(dynamics, [2]), 0.82)


def test_too_many_nodes_are_refused():
    with pytest.raises(InputError, match=r"23 unclamped nodes.*at most 20\. Clamp 3 more"):
        long_run(dynamics_of(ring(23)))


def test_too_little_memory_is_refused(monkeypatch):
    monkeypatch.setattr(host, "available_memory", lambda: 10**7)
    with pytest.raises(InputError, match="at most 14 in the 10 MB of free memory"):
        long_run(dynamics_of(ring(18)))


def test_too_many_successors_are_refused(monkeypatch):
    monkeypatch.setattr(transitions, "MOST_BRANCHES", 3)
    with pytest.raises(InputError, match="too many successors"):
        long_run(dynamics_of(rules(["a, b, 0.5", "a, !b, 0.5", "b, a"])))


def test_far_too_many_successors_are_refused_before_any_is_listed(monkeypatch):
    monkeypatch.delattr(np, "unique")  # which merges them
    with pytest.raises(InputError, match="20 nodes choosing among predictors"):
        long_run(dynamics_of(pbn.random_network(20, predictors=3, parents=4)))


@given(random_dynamics())
def test_the_early_bound_refuses_nothing_that_would_fit(dynamics):
    with Job("cpu") as job:
        found = transitions.TruthTables(job, dynamics, StateSpace.unclamped(dynamics))
        branches = sum(factor.nnz for factor in found.synchronous_factors()[1:])
        for states in (slice(None), np.array([0, found.space.size // 2, 0])):
            assert len(found.probabilistic_nodes) <= found._fewest_branches(found.successors(), states) <= branches


def test_an_endless_time_course_is_refused():
    with pytest.raises(InputError, match="Ask for at most"):
        over_time(dynamics_of(ring(3)), [10**12])


def test_an_unconverged_solution_is_refused(monkeypatch):
    monkeypatch.setattr(exact, "SOLVER_SECONDS", 1e-4)
    with pytest.raises(InputError, match="did not converge"):
        long_run(dynamics_of(ring(6), perturbation=0.001, start={"n0": 1}))


def test_a_small_residual_does_not_pass_for_a_solution():
    """Leaving either fixed point takes three flips or more at once, which rounding hides."""
    lines = [f"n{node}, sumgt(n0, n1, n2, n3, n4, n5, 2)" for node in range(6)]
    with pytest.raises(InputError, match="too rarely"):
        long_run(dynamics_of(rules(lines), noise="after", perturbation=1e-7))


def test_cancel_acts():
    def cancel(_):
        raise Cancelled

    dynamics = dynamics_of(ring(4), perturbation=0.01)
    with pytest.raises(Cancelled), Job("cpu", progress=cancel) as job:
        exact.long_run(job, dynamics, node_queries(dynamics))


def test_stationary_distributions_match_the_pbn_toolbox(reference_data):
    for (name, p), rows in expected(reference_data, "toolbox_stationary").groupby(["model", "p"]):
        distribution = long_run(dynamics_of(reference_data / "pbn" / "models" / name, perturbation=p), state_queries)
        np.testing.assert_allclose(
            distribution[[int(state, 2) for state in rows["state"]]], rows["prob"], rtol=0, atol=1e-9
        )


def test_time_courses_match_boolnet(reference_data):
    for (name, steps), rows in expected(reference_data, "boolnet_markov").groupby(["model", "steps"]):
        dynamics = dynamics_of(reference_data / "pbn" / "models" / name)
        values = over_time(dynamics, [steps])[0, [dynamics.network.nodes.index(node) for node in rows["node"]]]
        np.testing.assert_allclose(values, rows["prob"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("large", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_marginals_match_an_independent_solver(reference_data, large):
    table = expected(reference_data, "exact_marginals")
    table = table[table["model"].isin(["arabidopsis14.bnet", "yeast18.bnet"]) == large]
    for (name, update, noise, p, clamp), rows in table.groupby(["model", "update", "noise", "p", "clamp"]):
        clamps = {clamp[:-2]: int(clamp[-1])} if clamp else {}
        path = reference_data / "pbn" / "models" / name
        dynamics = dynamics_of(path, update=update, noise=noise, perturbation=p, clamp=clamps)
        values = long_run(dynamics)[[dynamics.network.nodes.index(node) for node in rows["node"]]]
        np.testing.assert_allclose(values, rows["prob"], rtol=0, atol=1e-8)
