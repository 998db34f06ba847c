"""Backups: all that a controller keeps, in one file that either kind of store can start from."""

from contextlib import closing
from pathlib import Path

from aidc.credentials import Credentials
from aidc.errors import AidcError, InputError, Problem
from aidc.status import MAX_MESSAGE_BYTES, ControllerError
from aidc_controller.state.stored import State, restore, writes
from aidc_controller.store import DamagedStoreError, archive
from aidc_controller.store.sqlite import SqliteStore

_SIGNATURE = b"aidc backup 1\n"


def backup_of(state: State) -> bytes:
    return _SIGNATURE + archive.encode(writes(State(), state))


def read_backup(path: Path) -> State:
    try:
        with path.open("rb") as file:
            if file.read(len(_SIGNATURE)) != _SIGNATURE:
                raise InputError(Problem("not a file that `aidc backup` wrote", file=str(path)))
            return restore(archive.applied({}, archive.decode(file.read(MAX_MESSAGE_BYTES))))
    except OSError as error:
        cause = f"cannot read it: {error.strerror}"
    except ValueError as error:
        cause = f"the backup is damaged: {error}"
    except DamagedStoreError as error:
        cause = f"the backup is damaged: {error.damage}"
    except ControllerError as error:
        cause = str(error)
    raise InputError(Problem(cause, file=str(path)))


def restore_backup(
    state: State, place: Path | str, credentials: Credentials, *, replace: bool
) -> None:
    """Put a state into a state directory or an etcd store, which no controller may be using."""
    contents = {key: value for key, value in writes(State(), state).items() if value is not None}
    occupied = AidcError(f"{place} is not empty: pass --replace to discard what it holds")
    if isinstance(place, Path):
        with closing(SqliteStore(place, discard_damaged=replace)) as database:
            if (present := database.load()) and not replace:
                raise occupied
            database.commit({**dict.fromkeys(present), **contents})
        return

    from aidc_controller.store.etcd.cluster import Location
    from aidc_controller.store.etcd.log import held_store

    with held_store(Location.parse(place, credentials)) as store:
        if not replace and store.load():
            raise occupied
        store.overwrite(contents)
        store.drop_intents()
