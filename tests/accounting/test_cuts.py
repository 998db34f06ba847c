"""What a link loses as it goes down is put down to the cut, whenever the news of it comes."""

from functools import reduce
from operator import add

import pytest

from aidc_flowctl.accounting.causes import Causes
from aidc_flowctl.accounting.cuts import HOLD_INTERVALS, Cuts
from aidc_flowctl.accounting.figures import Column, Kind
from aidc_flowctl.accounting.health import Health
from tests.support.counters import FIRST, TOPOLOGY, column, started

FIBRE = FIRST[3]


class Accounts:
    def __init__(self):
        self.story, self.cuts, self.causes = started(FIRST), Cuts(), Causes()
        self.health, self.figures, self.findings = Health(TOPOLOGY), [], []

    def interval(self, lost=0, *, is_quiet=False, post=lambda reports: reports):
        self.story.send(FIRST, 100, {FIBRE: lost})
        figures = self.story.interval(post)
        links = figures.tables[Kind.LINKS]
        cut = self.cuts.settle(links, self.story.colour, {FIBRE} if is_quiet else set())
        self.causes.explain(links, figures.start, figures.end, cut)
        self.figures.append(figures)
        verdict = self.health.judge(figures, {})
        self.findings += [finding.kind for finding in verdict.findings] + [*verdict.faulty]

    def total(self, which):
        return column(reduce(add, self.figures), Kind.LINKS, which).get(FIBRE, 0)


@pytest.mark.parametrize("intervals_late", range(HOLD_INTERVALS + 2))
def test_a_cut_that_is_reported_late_is_no_silent_loss(intervals_late):
    accounts = Accounts()
    for _ in range(intervals_late):
        accounts.interval(100, is_quiet=True)
    accounts.cuts.note_down([FIBRE])
    accounts.interval(40, is_quiet=True)
    for _ in range(6):
        accounts.interval()
    assert accounts.findings == []
    assert accounts.total(Column.LOST) == 100 * intervals_late + 40


def test_a_cut_that_is_counted_long_after_its_repair_is_no_silent_loss():
    accounts = Accounts()
    accounts.cuts.note_down([FIBRE])
    for lost in (40, *[0] * 9):
        accounts.interval(lost, post=lambda reports: [r for r in reports if r.switch != "otn0"])
    for _ in range(6):
        accounts.interval()
    assert (accounts.findings, accounts.total(Column.LOST)) == ([], 40)

    accounts.interval(40)
    accounts.interval()
    assert accounts.findings == ["silent_loss", FIBRE], "a later loss is not excused"


def test_a_link_that_swallows_everything_and_stays_up_is_faulty():
    accounts = Accounts()
    for _ in range(HOLD_INTERVALS + 4):
        accounts.interval(100, is_quiet=True)
    assert accounts.findings[:2] == ["silent_loss", FIBRE]
    assert accounts.total(Column.SILENT) == 100 * (HOLD_INTERVALS + 3)


def test_a_switch_that_has_just_lost_a_link_is_not_blamed_for_its_drops():
    story = started(FIRST)
    story.send(FIRST, 100, {"a-g0": 5})
    figures = story.intervals(2)
    assert [each.kind for each in Health(TOPOLOGY).judge(figures, {}).findings] == ["switch_loss"]
    assert Health(TOPOLOGY).judge(figures, {}, rerouting={"a-g0"}).findings == []
