"""One gRPC channel to one switch, and the three calls that read from it."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager

import grpc

from aidc.topology import Node
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.gnmi import messages_pb2 as gnmi
from aidc_controller.southbound.gnmi.settings import GnmiSettings

ANSWER_SECONDS = 10.0
MAX_ANSWER_BYTES = 32 * 2**20

_SERVICE = "/gnmi.gNMI/"
_NOT_OFFERED = (
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.UNIMPLEMENTED,
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.PERMISSION_DENIED,
)


class NotOfferedError(SwitchError):
    """The switch answers, but does not have the data or does not show it to this user."""


def endpoint(node: Node, settings: GnmiSettings) -> str:
    return f"{node.management}:{node.gnmi_port or settings.port}"


@asynccontextmanager
async def connect(node: Node, settings: GnmiSettings) -> AsyncIterator["Connection"]:
    """The TLS files are read anew for each connection, so a renewed certificate is picked up."""
    # The scheme keeps gRPC from looking a name up, and no proxy may stand in between.
    target, tls = f"ipv4:{endpoint(node, settings)}", settings.tls
    options: list[tuple[str, str | int]] = [
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.max_receive_message_length", MAX_ANSWER_BYTES),
    ]
    if settings.server_name:
        name = settings.server_name.replace("{name}", node.name)
        options.append(("grpc.ssl_target_name_override", name))
    if tls.ca:
        files = (file.read_bytes() if file else None for file in (tls.ca, tls.key, tls.certificate))
        channel = grpc.aio.secure_channel(target, grpc.ssl_channel_credentials(*files), options)
    else:
        channel = grpc.aio.insecure_channel(target, options)
    async with channel:
        yield Connection(channel, settings.login)


class Connection:
    """A call that fails raises SwitchError, and an answer that is not gNMI raises DecodeError."""

    def __init__(self, channel: grpc.aio.Channel, login: tuple[str, str] | None) -> None:
        self._channel, self._login = channel, login
        self._metadata = (("username", login[0]), ("password", login[1])) if login else ()

    async def capabilities(self) -> gnmi.CapabilityResponse:
        return gnmi.CapabilityResponse.FromString(await self._call("Capabilities", b""))

    async def get(self, paths: Iterable[gnmi.Path]) -> list[gnmi.Notification]:
        request = gnmi.GetRequest(paths=paths, encoding=gnmi.JSON_IETF)
        answer = await self._call("Get", request.SerializeToString())
        return list(gnmi.GetResponse.FromString(answer).notifications)

    async def subscribe_once(
        self, path: gnmi.Path, encoding: gnmi.Encoding.ValueType
    ) -> list[gnmi.Notification]:
        wanted = gnmi.SubscriptionList(
            subscriptions=[gnmi.Subscription(path=path)],
            mode=gnmi.SubscriptionList.ONCE,
            encoding=encoding,
        )
        method: grpc.aio.StreamStreamMultiCallable[bytes, bytes]
        method = self._channel.stream_stream(_SERVICE + "Subscribe")
        answered = asyncio.Event()

        # Not `call.write`, which waits for ever if the channel closes just as the call begins.
        async def requests() -> AsyncIterator[bytes]:
            yield gnmi.SubscribeRequest(subscribe=wanted).SerializeToString()
            # Some servers take the end of the requests for the end of the call.
            await answered.wait()

        call = method(requests(), timeout=ANSWER_SECONDS, metadata=self._metadata)
        notifications, size = list[gnmi.Notification](), 0
        try:
            with self._as_switch_errors():
                async for message in call:
                    if (size := size + len(message)) > MAX_ANSWER_BYTES:
                        raise SwitchError(f"its answer is longer than {MAX_ANSWER_BYTES:,} bytes")
                    if (answer := gnmi.SubscribeResponse.FromString(message)).is_complete:
                        return notifications
                    notifications.append(answer.notification)
        finally:
            call.cancel()
            answered.set()
        raise SwitchError("its answer ended before it was complete")

    async def _call(self, name: str, request: bytes) -> bytes:
        method: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
        method = self._channel.unary_unary(_SERVICE + name)
        with self._as_switch_errors():
            return await method(request, timeout=ANSWER_SECONDS, metadata=self._metadata)

    def without_secret(self, text: str) -> str:
        """A switch's words, fit for a log. It may have repeated the password that it was sent."""
        text = text.replace(self._login[1], "...") if self._login else text
        return "".join(letter if letter.isprintable() else " " for letter in text[:300])

    @contextmanager
    def _as_switch_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.aio.AioRpcError as error:
            kind = NotOfferedError if error.code() in _NOT_OFFERED else SwitchError
            raise kind(self.without_secret(f"{error.code().name}: {error.details()}")) from None
