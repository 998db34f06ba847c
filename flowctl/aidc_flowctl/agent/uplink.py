"""The calls of AgentService."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from aidc.client import Client
from aidc.v1 import agent_pb2, agent_pb2_grpc
from aidc.wire import from_message
from aidc_flowctl import uplink
from aidc_flowctl.agent.policy import AgentStatus, Policy


@dataclass(frozen=True)
class Update:
    policy: Policy
    key: bytes = field(repr=False)
    serial: int


class Uplink(uplink.Uplink[agent_pb2.AttachRequest, Update]):
    def __init__(self, client: Client, switch: str) -> None:
        self._stub, self._switch = agent_pb2_grpc.AgentServiceStub(client.channel), switch
        super().__init__(client, self._policies, agent_pb2.AttachRequest(switch=switch))

    def report(self, serial: int, counters: Mapping[str, int]) -> None:
        self.send(agent_pb2.AttachRequest(switch=self._switch, serial=serial, counters=counters))

    def _policies(self, reports: Iterator[agent_pb2.AttachRequest]) -> Iterator[Update]:
        for answer in self._stub.Attach(reports):
            policy = from_message(answer.policy, Policy)
            yield Update(policy, answer.notification_key, answer.serial)


def list_agents(client: Client) -> list[AgentStatus]:
    """The agents that are attached to the controller, by switch."""
    stub = agent_pb2_grpc.AgentServiceStub(client.channel)
    answer = client.call(stub.ListAgents, agent_pb2.ListAgentsRequest())
    return [from_message(agent, AgentStatus) for agent in answer.agents]
