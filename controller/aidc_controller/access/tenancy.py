"""Confining a tenant to its own jobs and hosts. For any other caller, these change nothing."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from aidc.job import Job
from aidc.status import ControllerError, Reason
from aidc.v1 import plan_pb2
from aidc_controller.access.settings import Security, User

_acting: ContextVar[tuple[User, Security]] = ContextVar("acting")


@contextmanager
def acting_as(user: User, security: Security) -> Iterator[None]:
    token = _acting.set((user, security))
    try:
        yield
    finally:
        _acting.reset(token)


def caller() -> User:
    """Who made the call that is being served. Outside a call it raises, and so denies."""
    return _acting.get()[0]


def own_hosts() -> frozenset[str] | None:
    """The hosts of the caller's tenant, or None if the caller is not confined."""
    user, security = _acting.get()
    return security.tenants[user.tenant].host_set if user.tenant else None


def check_hosts(hosts: Iterable[str]) -> None:
    if (own := own_hosts()) is not None:
        for host in hosts:
            if host not in own:
                raise _denied(f"{host} is not a host of tenant {caller().tenant}")


def own_tenant(named: str) -> str:
    """The tenant that a request is about. For a tenant, naming none means itself."""
    user = caller()
    if user.tenant and named not in (user.tenant, "default", ""):
        raise _denied(f"{user.name} acts for tenant {user.tenant}, not {named:.260}")
    return user.tenant or named or "default"


def own_job(job: Job) -> Job:
    """The job as the caller's tenant's, or PERMISSION_DENIED if it asks for what is not theirs."""
    user, security = _acting.get()
    if user.tenant is None:
        return job
    tenant = security.tenants[user.tenant]
    job = replace(job, tenant=own_tenant(job.tenant))
    check_hosts(job.named_hosts())
    if tenant.max_weight and job.weight > tenant.max_weight:
        raise _denied(f"tenant {user.tenant} may give a weight of at most {tenant.max_weight:g}")
    return job


def own_part(plan: plan_pb2.Plan, jobs: Collection[str]) -> plan_pb2.Plan:
    """For a tenant, only those jobs' part, and a summary that names no link."""
    if caller().tenant is None:
        return plan
    part = plan_pb2.Plan(
        summary=plan.summary,
        flows=(flow for flow in plan.flows if flow.job in jobs),
        unrouted=(pair for pair in plan.unrouted if pair.job in jobs),
        shortfalls=(shortfall for shortfall in plan.shortfalls if shortfall.job in jobs),
    )
    part.summary.ClearField("cut")
    part.summary.ClearField("tiers")
    return part


@contextmanager
def naming_only(job: str) -> Iterator[None]:
    """Keep from a tenant the name of a job whose guarantee stands in the way of its own."""
    try:
        yield
    except ControllerError as error:
        is_about_another = not error.message.startswith(f"job {job}:")
        if caller().tenant and error.reason is Reason.NOT_ADMITTED and is_about_another:
            message = f"job {job}: it would break the min_rate of another job"
            raise ControllerError(error.reason, message) from None
        raise


def _denied(message: str) -> ControllerError:
    return ControllerError(Reason.PERMISSION_DENIED, message)
