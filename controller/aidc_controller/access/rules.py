"""Which roles may make each call. Admins may make all, and a call not listed is theirs alone.

A method that tenants may call must itself confine them, with `caller()` and `access.tenancy`.
"""

from collections.abc import Mapping

from aidc_controller.access.settings import UserRole

Roles = frozenset[UserRole]

ADMINS: Roles = frozenset({UserRole.ADMIN})
AGENTS = ADMINS | {UserRole.AGENT}
HOSTS = ADMINS | {UserRole.HOST}
TENANTS = ADMINS | {UserRole.TENANT}
VIEWERS = ADMINS | {UserRole.VIEWER}
READERS = TENANTS | VIEWERS
USERS: Roles = frozenset(UserRole)

PUBLIC = frozenset({"grpc.health.v1.Health/Check"})
"""These need no credentials: a load balancer has none."""

RULES: Mapping[str, Roles] = {
    "aidc.v1.ControllerService/GetTopology": VIEWERS,
    "aidc.v1.ControllerService/SubmitJob": TENANTS,
    "aidc.v1.ControllerService/UpdateJob": TENANTS,
    "aidc.v1.ControllerService/DeleteJob": TENANTS,
    "aidc.v1.ControllerService/RenewJobs": TENANTS,
    "aidc.v1.ControllerService/SyncJobs": TENANTS,
    "aidc.v1.ControllerService/GetJob": READERS,
    "aidc.v1.ControllerService/ListJobs": READERS,
    "aidc.v1.ControllerService/WatchJobs": READERS,
    "aidc.v1.ControllerService/PlanJobs": READERS,
    "aidc.v1.ControllerService/GetPlan": READERS,
    "aidc.v1.ControllerService/Advise": READERS,
    "aidc.v1.ControllerService/Predict": READERS,
    "aidc.v1.ControllerService/GetFabric": READERS,
    "aidc.v1.ControllerService/GetLeader": USERS,
    "aidc.v1.OperationsService/GetOperations": VIEWERS,
    "aidc.v1.OperationsService/GetIntent": VIEWERS,
    "aidc.v1.StatusService/GetStatus": VIEWERS,
    "aidc.v1.PlacementService/Place": READERS,
    "aidc.v1.SchedulingService/InterleaveJobs": READERS,
    "aidc.v1.SchedulingService/RankEndpoints": READERS,
    "aidc.v1.AgentService/Attach": AGENTS,
    "aidc.v1.AgentService/ListAgents": VIEWERS,
    "aidc.v1.HostService/AttachHost": HOSTS,
    "aidc.v1.HostService/ListHosts": VIEWERS,
    "aidc.v1.HostService/GetSeenPairs": READERS,
    "aidc.v1.TelemetryService/GetLoss": VIEWERS,
    "aidc.v1.TelemetryService/ListLoss": VIEWERS,
    "aidc.v1.TelemetryService/WatchLoss": VIEWERS,
    "aidc.v1.TelemetryService/GetDelay": VIEWERS,
    "aidc.v1.TelemetryService/GetTrace": VIEWERS,
    "aidc.v1.TelemetryService/ListPorts": VIEWERS,
    "aidc.v1.TelemetryService/ListEvents": VIEWERS,
    "aidc.v1.TelemetryService/WatchEvents": VIEWERS,
    "aidc.v1.TelemetryService/GetAccounting": VIEWERS,
    "aidc.v1.TelemetryService/GetMetrics": VIEWERS,
    "aidc.v1.TelemetryService/ReportStamps": AGENTS,
    "grpc.health.v1.Health/Watch": USERS,
    "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": USERS,
}

ROUTINE = frozenset(
    {"aidc.v1.ControllerService/RenewJobs", "aidc.v1.TelemetryService/ReportStamps"}
)
"""Calls with side effects that are too frequent for the audit log, unless they are denied."""

SENSITIVE = frozenset({"aidc.v1.ControllerService/GetBackup"})
"""Reads that go into the audit log."""


def roles_for(method: str) -> Roles:
    return RULES.get(method, ADMINS)
