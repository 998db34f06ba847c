"""Large requests, written straight in protobuf's wire format, for every list in every RPC."""

import importlib
import pkgutil

from aidc import v1

METHODS = {
    f"{service.full_name}/{method.name}": method
    for module in pkgutil.iter_modules(v1.__path__)
    if module.name.endswith("_pb2")
    for file in [importlib.import_module(f"aidc.v1.{module.name}").DESCRIPTOR]
    for service in file.services_by_name.values()
    for method in service.methods
}


def routes(descriptor, above=()):
    """The way to each field in a message and in the messages within it, as a tuple of fields."""
    for field in descriptor.fields:
        yield (*above, field)
        if field.message_type:
            yield from routes(field.message_type, (*above, field))


def each_field(is_wanted):
    """By full name, an RPC that takes each wanted field, and the field's route in its request."""
    found = {}
    for name, method in sorted(METHODS.items(), key=lambda item: "SubmitJob" not in item[0]):
        for route in routes(method.input_type):
            if is_wanted(route[-1]):
                found.setdefault(route[-1].full_name, (name, route))
    return found


LISTS = each_field(lambda field: field.is_repeated)
TEXTS = each_field(lambda field: field.type == field.TYPE_STRING)


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def nested(route, value):
    """The value, as the last field of the route."""
    for field in reversed(route):
        value = varint(field.number << 3 | 2) + varint(len(value)) + value
    return value


def repeated(route, count, item=b""):
    """A request whose only list has so many of one item. The default is the shortest."""
    if route[-1].is_packed:
        return nested(route, (item or b"\0") * count)
    return nested(route[:-1], nested(route[-1:], item) * count)
