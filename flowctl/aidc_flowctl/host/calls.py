"""The calls of HostService."""

from collections.abc import Iterator

from aidc.client import Client
from aidc.fields import Port
from aidc.v1 import host_pb2 as api
from aidc.v1 import host_pb2_grpc
from aidc.wire import from_message, to_message
from aidc_flowctl.host.values import Assignment, HostStatus, Report
from aidc_flowctl.uplink import Uplink


def attach(client: Client, host: str) -> Uplink[Report, Assignment]:
    stub = host_pb2_grpc.HostServiceStub(client.channel)

    def assignments(reports: Iterator[Report]) -> Iterator[Assignment]:
        messages = (to_message(report, api.AttachHostRequest) for report in reports)
        return (from_message(each.assignment, Assignment) for each in stub.AttachHost(messages))

    return Uplink(client, assignments, Report(host))


def list_hosts(client: Client, host: str = "") -> list[HostStatus]:
    """The hosts whose daemons are attached. One that is named comes with its connections."""
    stub = host_pb2_grpc.HostServiceStub(client.channel)
    answer = client.call(stub.ListHosts, api.ListHostsRequest(host=host))
    return [from_message(each, HostStatus) for each in answer.hosts]


def seen_pairs(client: Client, job: str) -> tuple[list[tuple[Port, Port]], list[tuple[Port, Port]]]:
    """The NIC pairs that a running job has used, and those that left its plan for lack of use."""
    stub = host_pb2_grpc.HostServiceStub(client.channel)
    answer = client.call(stub.GetSeenPairs, api.GetSeenPairsRequest(job=job))
    seen, unused = answer.pairs, answer.corrections.unused
    return [(pair.src, pair.dst) for pair in seen], [(pair.src, pair.dst) for pair in unused]
