"""What the writer is asked for, and what it answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from aidc.status import ControllerError, Reason
from aidc_controller.planning.edits import Edit
from aidc_controller.state.stored import State


@dataclass(frozen=True, kw_only=True)
class Request(ABC):
    """A wish to change the state. It becomes an edit only when its turn at the writer has come."""

    is_urgent: ClassVar[bool] = False
    """An urgent request goes ahead of all that are waiting."""

    validate_only: bool = False
    """Plan the edit and answer, but commit nothing."""

    @abstractmethod
    def edit(self, state: State) -> Edit:
        """The edit to make to this state. Raises an AidcError if the request must be refused.

        It may be called again if the first attempt shared a plan with a request that was refused.
        """


@dataclass(frozen=True)
class JobRequest(Request):
    """A request that edits one job and nothing else, and so may share a plan with others."""

    name: str


class Result(NamedTuple):
    """The states around an edit. They are the same object if it changed nothing."""

    before: State
    after: State
    """With `validate_only`, the state that would have been committed."""
    moved_flows: int = 0

    @property
    def deleted_jobs(self) -> list[str]:
        return sorted(self.before.jobs.keys() - self.after.jobs.keys())


def check_etag(given: str, current: str, what: str) -> None:
    if given and given != current:
        message = f"{what} has changed since etag {given!r:.40}: read it again"
        raise ControllerError(Reason.ETAG_MISMATCH, message)
