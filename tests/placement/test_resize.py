from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support.placement_cases import fabric, job, placed, training

THREE = fabric()
HOSTS = [host.name for host in THREE.hosts]


def test_a_replacement_is_the_nearest_host_and_moves_no_other_rank():
    placement = placed(THREE, job("b-h0,a-h4,a-h5,b-h1"), without="a-h5")
    assert placement.job.hosts == ("b-h0", "a-h4", "a-h6", "b-h1")
    assert (placement.added, placement.removed) == (("a-h6",), ("a-h5",))


def test_a_replacement_from_another_site_adds_no_crossing_if_one_can():
    placement = placed(THREE, job("a-h[0-1],c-h[0-1]"), without="a-h1", free="b-h0,c-h7")
    assert placement.job.hosts == ("a-h0", "c-h7", "c-h0", "c-h1")


def test_a_host_that_has_left_the_topology_can_be_replaced():
    assert placed(THREE, job("gone,b-h5"), without="gone").job.hosts == ("b-h4", "b-h5")


def test_nothing_changes_unless_it_must():
    scattered = job("a-h0,b-h0,a-h1,b-h1")
    assert placed(THREE, scattered, [scattered], keep=True).job == scattered


def test_growth_keeps_each_host_in_its_stage_and_each_stage_in_its_site():
    old = job("a-h[0-1],b-h[0-1]", **training(pp=2, dp=2))
    hosts = placed(THREE, old, keep=True, count=6).job.hosts
    assert hosts == ("a-h0", "a-h1", "a-h2", "b-h0", "b-h1", "b-h2")


def test_a_new_host_joins_its_own_sites_part_of_the_ring():
    old = job("a-h0,b-h0,c-h0")
    hosts = placed(THREE, old, keep=True, count=4, free="b-h1").job.hosts
    assert hosts == ("a-h0", "b-h0", "b-h1", "c-h0")


def test_shrinking_gives_up_a_remote_site_first():
    placement = placed(THREE, job("a-h[0-1],b-h[0-1],a-h[2-3]"), keep=True, count=4)
    assert placement.removed == ("b-h0", "b-h1")
    assert placement.cost.long_haul_bytes == 0


@given(
    order=st.permutations(HOSTS),
    stages=st.integers(1, 3),
    widths=st.tuples(st.integers(1, 4), st.integers(1, 4)),
    lost=st.sets(st.integers(0, 11), max_size=3),
)
def test_only_what_must_change_does(order, stages, widths, lost):
    was, count = (stages * width for width in widths)
    assume(was > 1)
    old = order[:was]
    leaving = [old[index] for index in lost if index < was]
    new = job(old, **training(pp=stages))
    placement = placed(THREE, new, keep=True, count=count, without=leaving, free=order[was:])
    hosts = placement.job.hosts

    assert len(hosts) == count
    assert not set(hosts) & set(leaving)
    assert len(placement.added) == max(count - was + len(leaving), 0)
    if count >= was or not leaving:
        kept = [host for host in hosts if host in old]
        assert kept == [host for host in old if host in hosts]
        assert all(hosts.index(h) // widths[1] == old.index(h) // widths[0] for h in kept)
    if count == was:
        assert all(a == b or a in leaving for a, b in zip(old, hosts, strict=True))
