"""A `Store` in etcd, kept as a log so that commits of any size are atomic.

etcd takes at most 1.5 MiB and 128 operations in a transaction. So a commit is one *entry*, cut
into chunks at `log/ENTRY/NUMBER`, and takes effect when `head` names it.

Invariants:
- The store's contents are the entries up to `head`, applied in order. Entries' names only rise.
- The transaction that moves `head` writes the entry's last chunk and deletes what failed commits
  left before it. If the entry is a snapshot, it deletes everything before it.
- Each entry but a snapshot names the one before it, and only committed entries are whole. So a
  lost entry and a lost `head` are both noticed.
- Every transaction is conditional on the term and on `head`. So neither a deposed leader nor a
  request that was delayed in the network can write.
- If it cannot be learnt whether a commit took effect, the term is given up. The next leader
  reads what is so.
- A reader that has followed the log reads only the entries after the last that it knows.
"""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, closing, contextmanager, suppress
from typing import NamedTuple

from aidc.status import ControllerError, Reason
from aidc_controller.store import DamagedStoreError, archive
from aidc_controller.store.etcd.cluster import (
    PAUSES,
    Answer,
    Cluster,
    Item,
    Json,
    Location,
    NoAnswerError,
    TransientError,
    delete,
    get,
    put,
    with_retries,
    written_at,
)
from aidc_controller.store.etcd.election import RENEW_SECONDS, Election, Term
from aidc_controller.store.etcd.watch import watching

CHUNK_BYTES = 2**20
MAX_ENTRIES = 1000
"""A snapshot is written after this many, or once they hold more than it would."""
INTENTS = "intent"
"""The folder of the sites' logs, which follow from this one."""

_ATTEMPT_SECONDS = 3.0
_CHUNKS_PER_READ = 64
_LINK = "\0link"
"""In an entry, the key that holds its own name and that of the entry before it."""

_Transact = Callable[[Sequence[Json]], Answer]


class _Followed(NamedTuple):
    """How far a reader that does not write has read."""

    newest: str
    chunks: int


class EtcdStore:
    """Load it, with its `term` set, before the first commit."""

    def __init__(self, location: Location, attempt_seconds: float = _ATTEMPT_SECONDS) -> None:
        self.term: Term | None = None
        self._cluster = Cluster(location, attempt_seconds)
        self._log, self._log_end = location.key("log/"), location.key("log0")
        self._head = Item(location.key("head"), b"", 0)
        self._serials = itertools.count()
        self._contents: dict[str, bytes] = {}
        self._entry_sizes: list[int] = []
        self._followed: _Followed | None = None

    def load(self) -> dict[str, bytes]:
        self._head = with_retries(self._stored_head)
        contents = self._read(self._transact)
        self._followed = None
        for name, parts in self._entries(self._transact, self._end, self._log_end).items():
            with suppress(ValueError):
                archive.decode(b"".join(parts))
                raise self._damaged(f"entry {name} was committed, but `head` is lost or older")
        return contents

    def peek(self) -> dict[str, bytes] | None:
        """For a standby: the contents, unless they are as they last were. It needs no term.

        A snapshot deletes every earlier entry at once, so one that the leader writes meanwhile
        makes this fail. It cannot give contents that never were.
        """
        self._head = self._stored_head()
        if self._newest == (self._followed.newest if self._followed else ""):
            return None
        return self._read(self._cluster.transact)

    def watched(self) -> AbstractAsyncContextManager[Callable[[], Awaitable[None]]]:
        """Gives a function that waits until there may be something to `peek` at."""
        return watching(self._cluster, self._head.key)

    def drop_intents(self) -> None:
        """Delete what a planner has published to sites, so that none ever takes it for current."""
        self._transact([delete(*self._cluster.location.within(INTENTS).span)])

    def commit(self, writes: Mapping[str, bytes | None]) -> None:
        contents, sizes = archive.applied(self._contents, writes), self._entry_sizes
        if len(sizes) >= MAX_ENTRIES or sum(sizes) > 2 * _size(contents) + CHUNK_BYTES:
            self._append(contents, is_snapshot=True)
        else:
            self._append(writes, is_snapshot=False)
        self._contents = contents

    def overwrite(self, contents: Mapping[str, bytes]) -> None:
        """Commit a snapshot in place of the whole log, which is not read and may be damaged."""
        self._head = with_retries(self._stored_head)
        self._append(contents, is_snapshot=True)
        self._contents = dict(contents)

    def close(self) -> None:
        self._cluster.close()

    @property
    def _newest(self) -> str:
        return self._head.value.decode(errors="replace")

    @property
    def _end(self) -> str:
        """The first key after the committed entries: "0" follows "/"."""
        return f"{self._log}{self._newest}0" if self._newest else self._log

    def _stored_head(self) -> Item:
        return self._cluster.read(self._head.key) or Item(self._head.key, b"", 0)

    def _read(self, transact: _Transact) -> dict[str, bytes]:
        """Read what has come since the last time, or else everything."""
        if known := self._followed:
            start = f"{self._log}{known.newest}0"
            # If a snapshot or damage has removed any earlier chunk, the count shows it.
            if transact([get(self._log, start, count_only=True)]).counts == [known.chunks]:
                with suppress(DamagedStoreError):
                    return self._read_after(transact, known)
        return self._read_after(transact, _Followed("", 0))

    def _read_after(self, transact: _Transact, known: _Followed) -> dict[str, bytes]:
        last, chunks = known
        everything: dict[str, bytes | None] = {**self._contents} if last else {}
        sizes = [*self._entry_sizes] if last else []
        start = f"{self._log}{last}0" if last else self._log
        for name, parts in self._entries(transact, start, self._end).items():
            try:
                writes = archive.decode(b"".join(parts))
            except ValueError as error:
                raise self._damaged(f"entry {name!r:.60} cannot be read: {error}") from None
            # 0.1.0 writes no link, or copies that of another entry into a snapshot.
            own, _, earlier = (writes.pop(_LINK, None) or b"").decode().partition(" ")
            is_linked = own == name
            if (is_linked and earlier != last) or (known.newest and not is_linked):
                raise self._damaged(f"the entry before {name} is missing")
            everything |= writes
            sizes.append(_size(writes))
            last, chunks = name, chunks + len(parts)
        if last != self._newest:
            raise self._damaged(f"`head` names entry {self._newest!r:.60}, which is missing")
        self._contents, self._entry_sizes = archive.applied({}, everything), sizes
        self._followed = _Followed(last, chunks)
        return dict(self._contents)

    def _damaged(self, how: str) -> DamagedStoreError:
        return DamagedStoreError(f"under {self._log} in etcd, {how}")

    def _entries(self, transact: _Transact, start: str, end: str) -> dict[str, list[bytes]]:
        """The chunks of each entry."""
        chunks = defaultdict(list)
        while start < end and (items := transact([get(start, end, _CHUNKS_PER_READ)]).items):
            for item in items:
                chunks[item.key.removeprefix(self._log).rpartition("/")[0]].append(item.value)
            start = items[-1].key + "\0" if len(items) == _CHUNKS_PER_READ else end
        return chunks

    def _append(self, writes: Mapping[str, bytes | None], *, is_snapshot: bool) -> None:
        assert self.term
        name = f"{self.term.generation:020}-{next(self._serials):020}"
        link = f"{name} {'' if is_snapshot else self._newest}"
        data = archive.encode({**writes, _LINK: link.encode()})
        *early, last = range(0, len(data), CHUNK_BYTES)

        def chunk(start: int) -> Json:
            key = f"{self._log}{name}/{start // CHUNK_BYTES:06}"
            return put(key, data[start : start + CHUNK_BYTES])

        for start in early:
            self._transact([chunk(start)])
        head = name.encode()
        stale = [delete(self._log if is_snapshot else self._end, self._log + name)]
        if is_snapshot:
            stale.append(delete(f"{self._log}{name}0", self._log_end))
        steps = [*stale, chunk(last), put(self._head.key, head)]
        try:
            answer = self._transact([*steps, get(self._head.key)], done_if=head)
        except ControllerError:
            # etcd may apply the very transaction that it says has filled it.
            if (answer := self._transact([get(self._head.key)], done_if=head)).succeeded:
                raise
        self._head = answer.items[0]
        self._entry_sizes = [*([] if is_snapshot else self._entry_sizes), _size(writes)]

    def _transact(self, steps: Sequence[Json], done_if: bytes | None = None) -> Answer:
        """`done_if` is the head that shows that an attempt which got no answer took effect."""
        assert self.term
        conditions = [self.term.fence, written_at(self._head.key, self._head.revision)]
        is_in_doubt = False
        for pause in (0, *PAUSES):
            time.sleep(pause)
            if not self.term.is_current:
                break
            try:
                answer = self._cluster.transact(steps, conditions, [get(self._head.key)])
            except ControllerError as error:
                failure = error
                is_in_doubt = is_in_doubt or isinstance(error, NoAnswerError)
                if isinstance(error, TransientError):
                    continue
                # A refusal settles nothing while an earlier attempt may yet move `head`.
                if is_in_doubt and done_if:
                    break
                raise
            if answer.succeeded or any(head.value == done_if for head in answer.items):
                return answer
            break
        else:
            if not is_in_doubt:
                raise failure
        self.term.is_given_up = True
        message = "this replica no longer leads, and cannot tell if the change was made: repeat it"
        raise ControllerError(Reason.NOT_LEADER, message)


@contextmanager
def held_store(location: Location) -> Iterator[EtcdStore]:
    """The store, for a program that is no replica. It leads for as long as the block lasts."""

    def keep(term: Term) -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(ControllerError):
                election.renew(term)

    done = threading.Event()
    with closing(Election(location)) as election, closing(EtcdStore(location)) as store:
        if not isinstance(term := with_retries(lambda: election.campaign("")), Term):
            message = f"{term or 'another controller'} is using the store: stop every replica first"
            raise ControllerError(Reason.STORE_FAILED, message)
        store.term = term
        (keeper := threading.Thread(target=keep, args=(term,))).start()
        try:
            yield store
        finally:
            done.set()
            keeper.join()
            election.resign(term)


def _size(writes: Mapping[str, bytes | None]) -> int:
    return sum(len(key) + len(value or b"") for key, value in writes.items())
