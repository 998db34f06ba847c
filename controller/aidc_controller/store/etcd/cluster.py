"""Requests to an etcd cluster, which go to whichever member answers."""

import base64
import json
import re
import ssl
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from etcd3gw.client import Etcd3Client
from etcd3gw.exceptions import Etcd3Exception

from aidc.credentials import Credentials, is_local, load_tls
from aidc.errors import AidcError
from aidc.status import ControllerError, Reason

T = TypeVar("T")
Json = dict[str, Any]

PAUSES = (0.1, 0.2, 0.3, 0.3, 0.3, 0.5, 0.5, 1.0, 1.0)
"""The seconds between the attempts at one request."""

_MEMBER = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}"
_URL = re.compile(rf"etcd://({_MEMBER}(?:,{_MEMBER})*)(?:/([\w.-]*))?", re.ASCII)
# Of gRPC's codes, those after which another member would say the same: a bad argument, no such
# lease, no permission, no space, history that is compacted, corrupt data, no credentials.
_FINAL_CODES = (3, 5, 7, 8, 11, 15, 16)
# This shares its code with "no space", but only means that the member is behind with its work.
_BUSY = "too many requests"
_NEEDS_LOGIN = re.compile("invalid auth token|user name is empty|auth store is old")
_FULL = "; compact and defragment it, disarm its alarm, and set --auto-compaction-retention"


class TransientError(ControllerError):
    """A failure after which the same request may well succeed."""


class NoAnswerError(TransientError):
    """A member gave no verdict, so the request may or may not take effect."""


class BusyError(TransientError):
    """Every member turned the request away before proposing it, so it has no effect."""


@dataclass(frozen=True)
class Location:
    members: tuple[tuple[str, int], ...]
    name: str
    """Fabrics that share a cluster have different names."""
    credentials: Credentials = field(default_factory=Credentials)
    """With a CA, the members are reached over TLS. The token is an etcd user's USER:PASSWORD."""
    folder: str = ""
    """What its keys begin with, after the name."""

    @classmethod
    def parse(cls, url: str, credentials: Credentials | None = None) -> "Location":
        if not (found := _URL.fullmatch(url)):
            # The text is not repeated, as it may hold a password.
            raise AidcError("a store is written etcd://HOST:PORT[,HOST:PORT...][/NAME]")
        (credentials := credentials or Credentials()).check_files()
        parts = (member.rpartition(":") for member in found[1].split(","))
        members = tuple((host.strip("[]"), int(port)) for host, _, port in parts)
        if credentials.token and not credentials.ca and not all(map(is_local, found[1].split(","))):
            raise AidcError("etcd's password is not sent in the clear: give the CA (--store-ca)")
        return cls(members, found[2] or "default", credentials)

    def key(self, suffix: str) -> str:
        return f"/aidc/{self.name}/{self.folder}{suffix}"

    def within(self, folder: str) -> "Location":
        return replace(self, folder=f"{self.folder}{folder}/")

    @property
    def span(self) -> tuple[str, str]:
        """Its first key, and the first key after all of its own: "0" follows "/"."""
        return self.key(""), self.key("").removesuffix("/") + "0"

    def tls(self) -> ssl.SSLContext | None:
        given = self.credentials
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return load_tls(context, given.ca, given.certificate, given.key) if given.ca else None


class Item(NamedTuple):
    key: str
    value: bytes
    revision: int
    """When it was last written."""
    lease: int = 0


class Answer(NamedTuple):
    succeeded: bool
    revision: int
    items: list[Item]
    """All that the transaction read."""
    counts: Sequence[int] = ()
    """How many keys there are in each range that it read."""


class Cluster:
    """For one thread at a time. A request may reach several members, so it must bear repeating."""

    def __init__(self, location: Location, timeout: float) -> None:
        self.location, given = location, location.credentials
        self._authorization: dict[str, str] = {}
        ca, key, own = (str(f) if f else None for f in (given.ca, given.key, given.certificate))
        self._members = deque(
            Etcd3Client(host, port, "https" if ca else "http", ca, key, own, timeout, "/v3/")
            for host, port in location.members
        )
        for member in self._members:
            member.session.trust_env = False

    def post(self, path: str, body: Json) -> Any:
        hint, is_in_doubt = "", False
        for _ in range(len(self._members)):
            member, refusal = self._members[0], ""
            try:
                if "error" not in (answer := self._ask(member, path, body)):
                    return answer
            except Etcd3Exception as error:
                refusal, hint = _refusal(error), _tls_hint(error) or hint
            except (OSError, ValueError):
                pass
            if refusal and _BUSY not in refusal:
                message = f"etcd refuses: {refusal}{_FULL if 'space' in refusal else ''}"
                # A member that was asked before may still carry the request out.
                kind = NoAnswerError if is_in_doubt else ControllerError
                raise kind(Reason.STORE_FAILED, message)
            is_in_doubt = is_in_doubt or not refusal
            self._members.rotate(-1)
        if not is_in_doubt:
            raise BusyError(Reason.STORE_FAILED, f"etcd is overloaded: it answers {_BUSY!r}")
        members = ", ".join(sorted(f"{member.host}:{member.port}" for member in self._members))
        raise NoAnswerError(Reason.STORE_FAILED, f"etcd has no quorum or is not at {members}{hint}")

    def transact(
        self, then: Sequence[Json], only_if: Sequence[Json] = (), otherwise: Sequence[Json] = ()
    ) -> Answer:
        answer = self.post("kv/txn", {"compare": only_if, "success": then, "failure": otherwise})
        reads = [r["response_range"] for r in answer.get("responses", ()) if "response_range" in r]
        return Answer(
            answer.get("succeeded", False),
            int(answer["header"]["revision"]),
            [_item(kv) for read in reads for kv in read.get("kvs", ())],
            [int(read.get("count", 0)) for read in reads],
        )

    def read(self, key: str) -> Item | None:
        return next(iter(self.transact([get(key)]).items), None)

    def endpoint(self, path: str) -> tuple[str, dict[str, str]]:
        """The URL and the headers of a request to the member in use. Any thread may ask."""
        return self._members[0].get_url(path), self._authorization

    def close(self) -> None:
        for member in self._members:
            member.session.close()

    def _ask(self, member: Etcd3Client, path: str, body: Json) -> Any:
        """It logs in when etcd asks for that: at first, and whenever its token has expired."""
        login = self.location.credentials.token
        try:
            return member.post(member.get_url(path), json=body, headers=self._authorization)
        except Etcd3Exception as error:
            if not login or not _NEEDS_LOGIN.search(str(error.detail_text)):
                raise
        user, _, password = login.partition(":")
        url = member.get_url("auth/authenticate")
        token = member.post(url, json={"name": user, "password": password})["token"]
        self._authorization = {"Authorization": token}
        return member.post(member.get_url(path), json=body, headers=self._authorization)


def with_retries(request: Callable[[], T]) -> T:
    """Make a request that does no harm if it is carried out twice."""
    for pause in PAUSES:
        with suppress(TransientError):
            return request()
        time.sleep(pause)
    return request()


def key_range(key: str, end: str = "") -> Json:
    return {"key": _text(key), "range_end": _text(end)}


def get(key: str, end: str = "", limit: int = 0, **options: int) -> Json:
    """`options` are those of etcd's RangeRequest, such as `keys_only`."""
    return {"request_range": {**key_range(key, end), "limit": limit, **options}}


def put(key: str, value: bytes, lease: int = 0) -> Json:
    return {"request_put": {"key": _text(key), "value": _text(value), "lease": lease}}


def delete(start: str, end: str) -> Json:
    return {"request_delete_range": key_range(start, end)}


def written_at(key: str, revision: int) -> Json:
    """A condition. A key that does not exist was written at 0."""
    return {"key": _text(key), "target": "MOD", "result": "EQUAL", "mod_revision": revision}


def _item(kv: Json) -> Item:
    key = _bytes(kv["key"]).decode(errors="surrogateescape")
    return Item(key, _bytes(kv.get("value", "")), int(kv["mod_revision"]), int(kv.get("lease", 0)))


def _refusal(error: Etcd3Exception) -> str:
    try:
        status = json.loads(error.detail_text or "")
        return str(status["message"]) if status["code"] in _FINAL_CODES else ""
    except (ValueError, KeyError, TypeError):
        return ""


def _tls_hint(error: Etcd3Exception) -> str:
    """etcd3gw keeps only the text of what went wrong with a connection."""
    text = str(error.detail_text)
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return "; --store-ca does not vouch for it by that name"
    if re.search("SSL|reset by peer|without response|HTTPS server", text):
        return "; it hung up, so check --store-ca, --store-certificate and --store-key"
    return ""


def _text(data: str | bytes) -> str:
    raw = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    return base64.b64encode(raw).decode()


def _bytes(text: str) -> bytes:
    return base64.b64decode(text)
