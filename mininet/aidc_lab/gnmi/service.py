"""A gNMI service that can only be read: Capabilities, Get and Subscribe over a tree of values.

A tree is nested dicts. A list's entries are children whose names are `Entry`s. Each leaf is sent as
an update of its own.
"""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import grpc

from aidc_controller.southbound.gnmi import messages_pb2 as gnmi

SAMPLE_SECONDS = 1.0
"""For a stream that asks for no interval."""
_SHORTEST_SAMPLE_SECONDS = 0.1


class Entry(NamedTuple):
    """One entry of a list, such as ``Entry("interface", "name", "swp1")``."""

    list_name: str
    key: str
    value: str


Tree = Mapping[str | Entry, Any]
"""A value is a leaf, a tree, or a function that returns a tree and is called only when needed."""


def service(models: Sequence[str], tree: Tree) -> grpc.GenericRpcHandler:
    def capabilities(request: bytes, context: grpc.ServicerContext) -> gnmi.CapabilityResponse:
        return gnmi.CapabilityResponse(
            models=[gnmi.Model(name=name, organization="OpenConfig") for name in models],
            encodings=[gnmi.JSON, gnmi.JSON_IETF, gnmi.PROTO],
            version="0.10.0",
        )

    def get(request: gnmi.GetRequest, context: grpc.ServicerContext) -> gnmi.GetResponse:
        found = [_read(tree, request.prefix, path, request.encoding) for path in request.paths]
        if not all(notification.updates for notification in found):
            context.abort(grpc.StatusCode.NOT_FOUND, "there is nothing at that path")
        return gnmi.GetResponse(notifications=found)

    def subscribe(
        requests: Iterator[gnmi.SubscribeRequest], context: grpc.ServicerContext
    ) -> Iterator[gnmi.SubscribeResponse]:
        wanted = next(requests, gnmi.SubscribeRequest()).subscribe

        def sample() -> Iterator[gnmi.SubscribeResponse]:
            for each in wanted.subscriptions:
                if (found := _read(tree, wanted.prefix, each.path, wanted.encoding)).updates:
                    yield gnmi.SubscribeResponse(notification=found)

        yield from sample()
        yield gnmi.SubscribeResponse(is_complete=True)
        if wanted.mode == wanted.POLL:
            for _ in requests:
                yield from sample()
                yield gnmi.SubscribeResponse(is_complete=True)
        asked = [each.sample_interval_ns / 1e9 or SAMPLE_SECONDS for each in wanted.subscriptions]
        while wanted.mode == wanted.STREAM and asked and context.is_active():
            time.sleep(max(min(asked), _SHORTEST_SAMPLE_SECONDS))
            yield from sample()

    def encode(message: Any) -> bytes:
        return bytes(message.SerializeToString())

    handlers: dict[str, Any] = {
        "Capabilities": grpc.unary_unary_rpc_method_handler(capabilities, None, encode),
        "Get": grpc.unary_unary_rpc_method_handler(get, gnmi.GetRequest.FromString, encode),
        "Subscribe": grpc.stream_stream_rpc_method_handler(
            subscribe, gnmi.SubscribeRequest.FromString, encode
        ),
    }
    return grpc.method_handlers_generic_handler("gnmi.gNMI", handlers)


def _read(tree: Tree, prefix: gnmi.Path, path: gnmi.Path, encoding: int) -> gnmi.Notification:
    notification = gnmi.Notification(time_ns=time.time_ns())
    for names, leaf in _leaves(tree, (), [*prefix.elements, *path.elements]):
        update = notification.updates.add()
        for name in names:
            if isinstance(name, Entry):
                update.path.elements.add(name=name.list_name).keys[name.key] = name.value
            else:
                update.path.elements.add(name=name)
        if encoding == gnmi.PROTO:
            setattr(update.value, "unsigned" if isinstance(leaf, int) else "text", leaf)
        elif encoding == gnmi.JSON_IETF:
            # Every number here has 64 bits, and RFC 7951 writes those as text.
            update.value.json_ietf = json.dumps(str(leaf)).encode()
        else:
            update.value.json = json.dumps(leaf).encode()
    return notification


def _leaves(
    node: Tree | Callable[[], Tree] | int | str,
    names: tuple[str | Entry, ...],
    wanted: Sequence[gnmi.Element],
) -> Iterator[tuple[tuple[str | Entry, ...], int | str]]:
    if isinstance(node, int | str):
        if not wanted:
            yield names, node
        return
    for name, child in (node() if callable(node) else node).items():
        if not wanted or _matches(name, wanted[0]):
            yield from _leaves(child, (*names, name), wanted[1:])


def _matches(name: str | Entry, element: gnmi.Element) -> bool:
    wanted = element.name.rpartition(":")[2]
    if isinstance(name, str):
        return wanted in (name, "*")
    return wanted in (name.list_name, "*") and element.keys.get(name.key, "*") in (name.value, "*")
