"""Every algorithm is proved by running its schedule on numbers."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aidc.job import OPS_OF, Algorithm, Op
from aidc_te.collectives import Group, build
from aidc_te.collectives.gloo import GlooGroup
from aidc_te.collectives.group import by_first_appearance
from aidc_te.collectives.schedule import edges

FORMS = [(op, algorithm) for algorithm, ops in OPS_OF.items() for op in ops]
SIZES = st.integers(1, 300)


@st.composite
def groups(draw):
    """Up to 33 members, in any order, on hosts and sites of unequal sizes."""
    count = draw(st.integers(1, 33))
    host, rail = (
        np.array(draw(st.lists(st.integers(0, most), min_size=count, max_size=count)))
        for most in (11, 3)
    )
    site_of_host = np.array(draw(st.lists(st.integers(0, 4), min_size=12, max_size=12)))
    return Group(by_first_appearance(host), rail, site_of_host[host], draw(st.booleans()))


def one_per_host(*site_sizes, is_mesh=True):
    site = np.repeat(np.arange(len(site_sizes)), site_sizes)
    return Group(np.arange(len(site)), 0 * site, site, is_mesh)


def run(schedule, buffers):
    for stage in schedule.stages:
        for step in stage.steps():
            before = buffers.copy()
            for src, dst, lo, hi in zip(*step, strict=True):
                buffers[dst, lo:hi] = before[src, lo:hi] + stage.adds * buffers[dst, lo:hi]
    return buffers


def check(op, algorithm, group, size):
    count, schedule = len(group), build(op, algorithm, group, size)
    width = count * size if op is Op.ALL_TO_ALL else size
    start = np.random.default_rng(size).integers(1, 2**40, (count, width))
    end, total, blocks = run(schedule, start.copy()), start.sum(axis=0), edges(0, size, count)
    everyone, place = np.arange(count), np.arange(width)
    block = np.searchsorted(blocks, place % size, side="right") - 1
    if op in (Op.REDUCE_SCATTER, Op.ALL_GATHER):
        assert sorted(schedule.owners) == list(everyone)
    got, wanted = {
        Op.ALL_REDUCE: lambda: (end, total),
        Op.REDUCE_SCATTER: lambda: (end[schedule.owners[block], place], total),
        Op.ALL_GATHER: lambda: (end, start[schedule.owners[block], place]),
        Op.BROADCAST: lambda: (end, start[0]),
        Op.REDUCE: lambda: (end[0], total),
        Op.ALL_TO_ALL: lambda: (end[block, place], start[place // size, place]),
        Op.SEND_RECEIVE: lambda: (end[1:], start[:-1]),
    }[op]()
    assert (got == wanted).all()


@pytest.mark.slow
@pytest.mark.parametrize(("op", "algorithm"), FORMS)
@given(groups(), SIZES)
def test_every_member_ends_with_the_right_result(op, algorithm, group, size):
    check(op, algorithm, group, size)


@pytest.mark.parametrize(("op", "algorithm"), FORMS)
@given(groups(), SIZES)
def test_so_it_does_under_gloo(op, algorithm, group, size):
    check(op, algorithm, GlooGroup(group.host, group.rail, group.site, is_mesh=False), size)


@pytest.mark.parametrize("algorithm", Algorithm)
def test_all_reduce_is_right_for_every_count_of_hosts(algorithm):
    for count in range(1, 36):
        check(Op.ALL_REDUCE, algorithm, one_per_host(count // 3, count - count // 3), 101)


@pytest.mark.slow
@pytest.mark.parametrize(("op", "algorithm"), FORMS)
@given(groups(), SIZES)
def test_totals_are_the_sum_of_the_steps(op, algorithm, group, size):
    for stage in build(op, algorithm, group, size).stages:
        stepped, totalled = Counter(), Counter()
        for step in stage.steps():
            for src, dst, lo, hi in zip(*step, strict=True):
                stepped[src, dst] += hi - lo
        for src, dst, count in zip(*stage.totals(), strict=True):
            totalled[src, dst] += count
        assert +stepped == +totalled


def across_sites(schedule, group):
    """The bytes that each site sends, and the steps in which any does."""
    sent, steps = Counter(), 0
    for step in (step for stage in schedule.stages for step in stage.steps()):
        crosses = group.site[step.src] != group.site[step.dst]
        steps += crosses.any()
        for src, size in zip(step.src[crosses], (step.hi - step.lo)[crosses], strict=True):
            sent[group.site[src]] += size
    return sent, steps


@given(st.lists(st.integers(1, 7), min_size=2, max_size=6), st.booleans())
def test_hierarchical_all_reduce_sends_the_least_in_the_fewest_steps(site_sizes, is_mesh):
    group, size, sites = one_per_host(*site_sizes, is_mesh=is_mesh), 60_000, len(site_sizes)
    sent, steps = across_sites(build(Op.ALL_REDUCE, Algorithm.HIERARCHICAL, group, size), group)
    assert sent == dict.fromkeys(range(sites), 2 * size * (sites - 1) // sites)
    assert steps == (2 if is_mesh else 2 * (sites - 1))


def test_a_sorted_ring_crosses_in_every_step():
    group = one_per_host(4, 4)
    sent, steps = across_sites(build(Op.ALL_REDUCE, Algorithm.RING, group, 8000), group)
    assert (sent, steps) == ({0: 14_000, 1: 14_000}, 14)


def test_the_hierarchical_form_keeps_every_member_busy_on_the_long_haul():
    group = one_per_host(4, 4)
    across = build(Op.ALL_REDUCE, Algorithm.HIERARCHICAL, group, 8000).stages[1]
    src, _, size = across.totals()
    assert np.bincount(src, size).tolist() == [1000] * 8


@pytest.mark.parametrize("count", [12, 13])
def test_each_host_of_the_double_tree_receives_the_buffer_once_and_sends_at_most_as_much(count):
    down = build(Op.ALL_REDUCE, Algorithm.TREE, one_per_host(count), 1000).stages[1]
    src, dst, size = down.totals()
    assert Counter(np.bincount(dst, size).tolist()) == {1000: count - 2, 500: 2}
    assert np.bincount(src, size).max() == 1000
    first_tree = {(0, 8), (8, 4), (4, 2), (4, 6), (2, 1), (2, 3), (10, 9), (10, 11)}
    assert first_tree <= set(zip(src.tolist(), dst.tolist(), strict=True))
