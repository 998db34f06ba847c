"""What is kept and exported stays bounded, and still adds up."""

from collections import Counter
from functools import reduce
from operator import add
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from aidc.errors import InputError
from aidc_controller.events import MAX_EVENTS, EventLog
from aidc_controller.telemetry import metrics, queries
from aidc_controller.telemetry.archive import MINUTES, Archive
from aidc_flowctl.accounting import history
from aidc_flowctl.accounting.figures import Column, Figures, Kind
from tests.support.cases import leaf_spine
from tests.support.counters import FIRST, MOVED, TOPOLOGY, Story, column, points_for, started

FIBRE = FIRST[3]


def intervals(count, seconds=1):
    """In each, the fibre loses one packet."""
    story = started(FIRST)
    story.send(FIRST, 100, {FIBRE: 1})
    tables = story.intervals(2).tables
    return [Figures(n * seconds, (n + 1) * seconds, tables) for n in range(count)]


def test_history_grows_coarser_and_loses_nothing():
    kept = history.History()
    for figures in intervals(1500):
        kept.add(figures)
    assert len(kept.entries) == history.MAX_ENTRIES
    assert column(reduce(add, kept.entries), Kind.LINKS) == {FIBRE: 1500}
    assert len(kept.between(1440, 1500)) == 60


def test_history_keeps_to_its_size_and_its_day():
    small, long = history.History(max_bytes=20_000), history.History()
    for figures in intervals(100, seconds=3600):
        small.add(figures)
        long.add(figures)
    assert sum(entry.bytes for entry in small.entries) <= 20_000
    assert len(long.entries) == 24


def test_the_store_holds_a_ring_of_minutes_and_events_and_damage_is_left_out():
    events, store = EventLog(), {}
    archive = Archive(events)
    for figures in intervals(4 * MINUTES, seconds=30):
        archive.add(figures)
        for _ in range(10):
            events.add("congestion", FIBRE, "full", ["job"])
        store |= archive.take_writes()
    assert len(store) == MINUTES + 20 + 1
    store["figures/3"] = store["figures/3"][:-9]

    later = EventLog()
    found = Archive(later).restore(store)
    assert column(reduce(add, found), Kind.LINKS) == {FIBRE: 2 * (MINUTES - 1)}
    assert later.after(0) == events.after(0)[-len(later.after(0)) :]
    assert MAX_EVENTS - 100 <= len(later.after(0)) <= MAX_EVENTS


def test_a_loss_that_is_known_only_after_the_traffic_is_stored():
    archive, (late,), (idle,) = Archive(EventLog()), intervals(1), intervals(1)
    for table in (*idle.tables.values(), late.tables[Kind.EDGES]):
        table.values[:] = 0
    archive.add(idle)
    assert list(archive.take_writes()) == ["last_event"]
    archive.add(late)
    (found,) = Archive(EventLog()).restore(archive.take_writes())
    assert column(found, Kind.LINKS) == {FIBRE: 1}


def test_a_trace_of_the_past_has_the_path_and_the_loss_of_that_time():
    story, pair = started(FIRST), (FIRST[0], "b-h0:eth0")
    story.send(FIRST, 100, {FIBRE: 4})
    entries = [story.intervals(2)]
    story.move_to(points_for(TOPOLOGY, [MOVED], earlier=story.points))
    entries.append(story.intervals(2))

    assert queries.path_of(TOPOLOGY, None, entries, [], pair)[0] == MOVED
    path, source = queries.path_of(TOPOLOGY, None, entries[:1], [], pair)
    hops = queries.trace(TOPOLOGY, entries[:1], pair, path, source).hops
    assert [hop.link.port for hop in hops] == list(FIRST)
    assert [hop.link.lost_packets for hop in hops] == [0, 0, 0, 4, 0, 0]
    assert [hop.flow_lost_packets for hop in hops] == [None, None, None, 0, 4, 0]
    with pytest.raises(InputError, match="no path"):
        queries.path_of(TOPOLOGY, None, [], [], pair)


def exported(topology, figures):
    collector = SimpleNamespace(counting=set(), reports=Counter(), port_counts={})
    source = metrics.Metrics(EventLog(), lambda: collector, list)
    source.add(figures, topology)
    return {family.name: family for family in text_string_to_metric_families(source.text())}


def test_metrics_name_only_so_many_ports_and_still_add_up():
    topology = leaf_spine(leaves=40, hosts_per_leaf=1, spines=16)
    figures = Story(points_for(topology, [])).interval()
    links = figures.tables[Kind.LINKS]
    links.values[Column.LOST] = links.values[Column.SILENT] = 2
    samples = exported(topology, figures)["aidc_link_lost_packets"].samples
    assert len(samples) == metrics.MAX_PORTS + 1 < len(links.keys)
    assert sum(sample.value for sample in samples) == 2 * len(links.keys)


def test_event_numbers_do_not_repeat_however_often_the_controller_dies():
    store, seen = {}, []
    for run, is_stored in enumerate((False, False, True, False, True, True)):
        events = EventLog()
        events.add("healing", "early", "logged while the state was loaded")
        archive = Archive(events)
        archive.restore(store, is_new=not run)
        if run:
            store |= archive.take_writes()
        for _ in range(150):
            events.add("congestion", FIBRE, "full")
        if is_stored:
            store |= archive.take_writes()
        seen += [event.number for event in events.after(0)[-151:]]
    assert seen == sorted(set(seen))
    assert seen[0] == 1
    assert len(events.after(0)) == 3 * 151 + 2, "and what was stored is kept"
