import socket

from aidc_controller.process.listening import reachable


def test_a_replica_on_all_interfaces_is_known_by_its_machines_name():
    assert reachable("0.0.0.0:5") == reachable("[::]:5") == f"{socket.gethostname()}:5"
    assert [*map(reachable, ("10.0.0.1:5", "unix:/a"))] == ["10.0.0.1:5", "unix:/a"]


def test_only_a_replica_advertises_and_only_an_address(aidc):
    assert "--store" in aidc.run("serve", "--advertise", "ctl:5").stderr
    replica = ("--store", "etcd://127.0.0.1:1", "--fabric", "model")
    assert "not an address" in aidc.refusal("serve", *replica, "--advertise", "ctl")
