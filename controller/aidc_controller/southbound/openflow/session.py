"""One OpenFlow 1.3 connection: framing, the handshake, echoes, and replies matched to requests.

Invariants:
- Every request ends in its reply or in SwitchError; a connection that closes fails them all.
- Whatever the peer sends can end this connection, and nothing else.
- A `read_only` session sends nothing that could change the switch, whoever asks.
"""

import asyncio
import itertools
import struct
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from aidc_controller.southbound.device import OutrankedError, SwitchError
from aidc_controller.southbound.openflow.codec import HEADER, PROTOCOL, serialise

ECHO_SECONDS = 5.0
SILENCE_SECONDS = 30.0
"""A switch that sends nothing for this long, though asked for echoes, is gone."""

_MESSAGES_PER_WRITE = 500
_MULTIPART = struct.Struct("!8xHH4x")
_ERROR = struct.Struct("!8xHH")

_HARMLESS = (
    ofp.OFPT_HELLO,
    ofp.OFPT_ECHO_REQUEST,
    ofp.OFPT_FEATURES_REQUEST,
    ofp.OFPT_MULTIPART_REQUEST,
)
_OUTRANKED = (
    (ofp.OFPET_BAD_REQUEST, ofp.OFPBRC_IS_SLAVE),
    (ofp.OFPET_ROLE_REQUEST_FAILED, ofp.OFPRRFC_STALE),
)

_Replies = asyncio.Queue[bytes | None]


def parse(message: bytes) -> Any:
    """A whole message from a switch, as os-ken's object."""
    version, kind, length, xid = HEADER.unpack_from(message)
    return parser.msg_parser(PROTOCOL, version, kind, length, xid, message)


class Session:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, read_only: bool = False
    ) -> None:
        self.read_only = read_only
        self._reader, self._writer = reader, writer
        self._xids = (count % 2**32 for count in itertools.count(1))
        self._waiting: dict[int, _Replies] = {}
        self._heard = time.monotonic()

    async def greet(self) -> None:
        """Agree on OpenFlow 1.3, or raise SwitchError."""
        self.send(parser.OFPHello(PROTOCOL))
        header = await self._reader.readexactly(HEADER.size)
        if header[1] != ofp.OFPT_HELLO or header[0] < ofp.OFP_VERSION:
            raise SwitchError("the peer does not speak OpenFlow 1.3")
        await self._message(header)

    async def listen(self, on_event: Callable[[int, bytes], None]) -> None:
        """Read until the connection ends. `on_event` gets what was not asked for, with its type."""
        while True:
            header = await self._reader.readexactly(HEADER.size)
            version, kind, _, xid = HEADER.unpack(header)
            if version != ofp.OFP_VERSION:
                raise SwitchError(f"a message of version {version}")
            message = await self._message(header)
            if kind == ofp.OFPT_ECHO_REQUEST:
                reply = parser.OFPEchoReply(PROTOCOL, message[HEADER.size :])
                self._writer.write(serialise(reply, xid))
                await self._writer.drain()
            elif kind in (ofp.OFPT_PORT_STATUS, ofp.OFPT_PACKET_IN, ofp.OFPT_FLOW_REMOVED):
                on_event(kind, message)
            elif replies := self._waiting.get(xid):
                replies.put_nowait(message)

    async def keep_alive(self) -> None:
        while time.monotonic() - self._heard < SILENCE_SECONDS:
            await asyncio.sleep(ECHO_SECONDS)
            self.send(parser.OFPEchoRequest(PROTOCOL))
        raise SwitchError(f"silent for {SILENCE_SECONDS:g} s")

    def close(self) -> None:
        self._writer.transport.abort()
        for replies in self._waiting.values():
            replies.put_nowait(None)

    def send(self, message: Any) -> None:
        """Send an os-ken message, and ignore any answer."""
        if not self.read_only or message.cls_msg_type in _HARMLESS:
            self._writer.write(serialise(message, next(self._xids)))

    async def ask(self, request: Any) -> Any:
        """The reply to an os-ken message."""
        if request.cls_msg_type not in _HARMLESS:
            self._require_writable()
        with self._exchange() as (xid, replies):
            self._writer.write(serialise(request, xid))
            return parse(await _next(replies))

    async def multipart(self, request: Any) -> AsyncIterator[bytes]:
        """Each part of the reply to an os-ken multipart request, as a whole message."""
        with self._exchange() as (xid, replies):
            self._writer.write(serialise(request, xid))
            more = True
            while more:
                part = await _next(replies)
                more = bool(_MULTIPART.unpack_from(part)[1] & ofp.OFPMPF_REPLY_MORE)
                yield part
                await asyncio.sleep(0)

    async def confirm(self, messages: Callable[[int], Iterable[bytes]]) -> None:
        """Send messages and a barrier under one xid, and raise if the switch refuses any."""
        self._require_writable()
        with self._exchange() as (xid, replies):
            pending = iter(messages(xid))
            try:
                while batch := b"".join(itertools.islice(pending, _MESSAGES_PER_WRITE)):
                    self._writer.write(batch)
                    await self._writer.drain()
                    await asyncio.sleep(0)
            except OSError:
                raise SwitchError("the connection closed") from None
            self._writer.write(serialise(parser.OFPBarrierRequest(PROTOCOL), xid))
            await _next(replies)

    def _require_writable(self) -> None:
        if self.read_only:
            raise SwitchError("the controller only observes")

    @contextmanager
    def _exchange(self) -> Iterator[tuple[int, _Replies]]:
        if self._writer.is_closing():
            raise SwitchError("the connection closed")
        xid = next(self._xids)
        self._waiting[xid] = _Replies()
        try:
            yield xid, self._waiting[xid]
        finally:
            del self._waiting[xid]

    async def _message(self, header: bytes) -> bytes:
        """Callers check the header first, or garbage would have us wait for a body."""
        if (length := HEADER.unpack(header)[2]) < HEADER.size:
            raise SwitchError(f"a message of {length} bytes")
        message = header + await self._reader.readexactly(length - HEADER.size)
        self._heard = time.monotonic()
        return message


async def _next(replies: _Replies) -> bytes:
    if (reply := await replies.get()) is None:
        raise SwitchError("the connection closed")
    if reply[1] == ofp.OFPT_ERROR:
        kind, code = _ERROR.unpack_from(reply)
        error = OutrankedError if (kind, code) in _OUTRANKED else SwitchError
        raise error(f"the switch answered {ofp.ofp_error_code_to_str(kind, code)}")
    return reply
