"""Rules and groups as OpenFlow 1.3 bytes, and back.

os-ken defines every encoding, but builds and reads only a few thousand rules a second. A switch's
rules share a handful of action lists, so those go through os-ken once each and are remembered;
the fixed header and the match are packed here. The tests hold the result equal to os-ken's.

OpenFlow 1.3 has no table after a port has been chosen, and a group may be what chooses it. So each
output is written as a visit to the EGRESS table, by Open vSwitch's `resubmit`, and then the output.
A bucket is an action set, in which an output would cancel the visit, so it leaves both to LEAVE.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from os_ken.ofproto import ofproto_protocol
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from aidc_controller.southbound.openflow.cookies import COOKIE, COOKIE_MASK
from aidc_controller.southbound.openflow.values import (
    CONTROLLER,
    EGRESS,
    LEAVE,
    TAGGED,
    Action,
    Bar,
    CopyClass,
    Count,
    Demote,
    Divert,
    Exit,
    Foreign,
    GoTo,
    Group,
    GroupKind,
    Match,
    Output,
    OutputChosen,
    PopTag,
    PushTag,
    Rule,
    ToGroup,
)

SAMPLE_BYTES = 128
"""How much of a packet is copied to the controller."""

PROTOCOL = ofproto_protocol.ProtocolDesc(ofp.OFP_VERSION)
"""Stands for the datapath that os-ken's messages ask for."""

HEADER = struct.Struct("!BBHI")
_FLOW_MOD = struct.Struct("!BBHIQQBBHHHIIIH2xHH")
_FLOW_STATS = struct.Struct("!HB9xH34x2xH")
_OXM_BYTES: dict[object, int] = {known.num: known.type.size for known in ofp.oxm_types}
_BASIC: int = ofp.OFPXMC_OPENFLOW_BASIC << 7
_MATCH_HEADER_BYTES = 4
_ALL_BITS = 2**64 - 1
_WHOLE_REGISTER = 31
"""Bits 0 to 31, as Open vSwitch writes a range."""
_CLONE, _PUSH_MPLS = 42, struct.pack("!6xHHH2x", ofp.OFPAT_PUSH_MPLS, 8, 0x8847)
"""`clone(push_mpls)` leaves a packet as it is, but makes Open vSwitch carry out the edits that it
would put off until the output. Without it, a first hop's meters would miss the tag's bytes."""


def serialise(message: Any, xid: int) -> bytes:
    """Any os-ken message."""
    message.set_xid(xid)
    message.serialize()
    return bytes(message.buf)


def flow_mod(rule: Rule, command: int, xid: int, cookie: int = COOKIE) -> bytes:
    """`command` is OFPFC_ADD or OFPFC_DELETE_STRICT."""
    table, priority, match, actions = rule
    adding = command == ofp.OFPFC_ADD
    fields = b"".join([_oxm(*field) for field in match])
    match_bytes = _MATCH_HEADER_BYTES + len(fields)
    body = fields + bytes(-match_bytes % 8) + (_instructions(actions) if adding else b"")
    return (
        _FLOW_MOD.pack(
            *(ofp.OFP_VERSION, ofp.OFPT_FLOW_MOD, _FLOW_MOD.size + len(body), xid),
            *(cookie, 0 if adding else COOKIE_MASK, table, command, 0, 0, priority),
            *(ofp.OFP_NO_BUFFER, ofp.OFPP_ANY, ofp.OFPG_ANY, 0, ofp.OFPMT_OXM, match_bytes),
        )
        + body
    )


def rules_in(body: bytes) -> Iterator[Rule]:
    """The rules in the body of a flow statistics reply."""
    start = 0
    while start < len(body):
        length, table, priority, match_bytes = _FLOW_STATS.unpack_from(body, start)
        if length < _FLOW_STATS.size:
            raise ValueError(f"a rule of {length} bytes")
        fields = start + _FLOW_STATS.size
        end = fields + match_bytes - _MATCH_HEADER_BYTES
        actions = _actions(body[end + -match_bytes % 8 : start + length])
        yield Rule(table, priority, _match(body[fields:end]), actions)
        start += length


def group_mod(group: Group, command: int, xid: int) -> bytes:
    buckets = [] if command == ofp.OFPGC_DELETE else [*_buckets(group)]
    return serialise(parser.OFPGroupMod(PROTOCOL, command, group.kind, group.id, buckets), xid)


def group_of(description: Any) -> Group:
    """The group that os-ken's OFPGroupDescStats describes. A bucket unlike ours is port 0."""
    buckets: list[Any] = [
        (b.watch_port, b.watch_group, *_bucket_actions(b.actions)) for b in description.buckets
    ]
    fallback = last = None
    match buckets[-1:]:
        case [(watched, _, Divert(dscp), Output(port))] if watched == port:
            last, buckets = Exit(port, dscp), buckets[:-1]
    match buckets[-1:]:
        case [(_, watched, ToGroup(group))] if watched == group:
            fallback, buckets = group, buckets[:-1]
    ports = tuple(port if actions == [Output(port)] else 0 for port, _, *actions in buckets)
    return Group(description.group_id, GroupKind(description.type), ports, fallback, last)


def _buckets(group: Group) -> Iterator[Any]:
    weight = int(group.kind is GroupKind.SELECT)

    def leaving(port: int, *first: Any) -> Any:
        steps = parser.OFPActionSetField(reg0=port), parser.NXActionResubmitTable(table_id=LEAVE)
        return parser.OFPBucket(weight, watch_port=port, actions=[*first, *steps])

    yield from map(leaving, group.ports)
    if other := group.fallback:
        yield parser.OFPBucket(weight, watch_group=other, actions=_steps(ToGroup(other)))
    if group.exit:
        yield leaving(group.exit.port, *_steps(Divert(group.exit.dscp)))


def _bucket_actions(steps: list[Any]) -> list[Action]:
    match steps:
        case [
            *first,
            parser.OFPActionSetField(key="reg0", value=port),
            parser.NXActionResubmitTable(table_id=table),
        ] if table == LEAVE:
            return [*_plain_actions(first), Output(port)]
        case [parser.OFPActionGroup(group_id=group)]:
            return [ToGroup(group)]
    return [Foreign()]


# A field outside the basic class, found in a rule that someone altered, is numbered by its whole
# header, so that the rule can still be named in order to delete it.
@lru_cache(maxsize=2**16)
def _oxm(field: int, value: int, mask: int | None) -> bytes:
    if field >> 7:
        return field.to_bytes(4) + value.to_bytes(field & 0xFF)
    size = _OXM_BYTES[_BASIC | field]
    payload = value.to_bytes(size) + (b"" if mask is None else mask.to_bytes(size))
    return ((_BASIC | field) << 9 | (mask is not None) << 8 | len(payload)).to_bytes(4) + payload


def _match(data: bytes) -> Match:
    fields, start = [], 0
    while start < len(data):
        end = start + 4 + data[start + 3]
        fields.append(_field(data[start:end]))
        start = end
    return tuple(sorted(fields, key=lambda field: field[0]))


@lru_cache(maxsize=2**16)
def _field(oxm: bytes) -> tuple[int, int, int | None]:
    header, payload = int.from_bytes(oxm[:4]), oxm[4:]
    if header >> 16 != ofp.OFPXMC_OPENFLOW_BASIC:
        return header, int.from_bytes(payload), None
    field = header >> 9 & 0x7F
    if header & 0x100:
        half = len(payload) // 2
        return field, int.from_bytes(payload[:half]), int.from_bytes(payload[half:])
    return field, int.from_bytes(payload), None


@lru_cache(maxsize=2**12)
def _instructions(actions: tuple[Action, ...]) -> bytes:
    instructions = [parser.OFPInstructionMeter(a.meter) for a in actions if isinstance(a, Count)]
    if applied := os_ken_actions(a for a in actions if not isinstance(a, GoTo | Count | Bar)):
        instructions.append(parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, applied))
    instructions += (
        parser.OFPInstructionWriteMetadata(a.ways, _ALL_BITS) for a in actions if isinstance(a, Bar)
    )
    instructions += (
        parser.OFPInstructionGotoTable(a.table) for a in actions if isinstance(a, GoTo)
    )
    buffer = bytearray()
    for instruction in instructions:
        instruction.serialize(buffer, len(buffer))
    return bytes(buffer)


@lru_cache(maxsize=2**12)
def _actions(data: bytes) -> tuple[Action, ...]:
    actions: list[Action] = []
    start = 0
    while start < len(data):
        instruction = parser.OFPInstruction.parser(data, start)
        if instruction.type == ofp.OFPIT_GOTO_TABLE:
            actions.append(GoTo(instruction.table_id))
        elif instruction.type == ofp.OFPIT_APPLY_ACTIONS:
            actions += _plain_actions(instruction.actions)
        elif instruction.type == ofp.OFPIT_WRITE_METADATA:
            actions.append(Bar(instruction.metadata & instruction.metadata_mask))
        elif instruction.type == ofp.OFPIT_METER:
            actions.append(Count(instruction.meter_id))
        else:
            actions.append(Foreign())
        start += max(instruction.len, 8)
    return tuple(actions)


def os_ken_actions(actions: Iterable[Action]) -> list[Any]:
    return [step for action in actions for step in _steps(action)]


def _steps(action: Action) -> list[Any]:
    match action:
        case Output(port) if port == CONTROLLER:
            return [parser.OFPActionOutput(port, SAMPLE_BYTES)]
        case Output(port):
            visit = parser.NXActionResubmitTable(table_id=EGRESS)
            return [parser.OFPActionSetField(reg0=port), visit, parser.OFPActionOutput(port, 0)]
        case OutputChosen():
            visit = parser.NXActionResubmitTable(table_id=EGRESS)
            return [visit, parser.NXActionOutputReg(_WHOLE_REGISTER, "reg0", 0)]
        case ToGroup(group):
            return [parser.OFPActionGroup(group)]
        case PushTag(vlan):
            name = parser.OFPActionSetField(vlan_vid=TAGGED | vlan)
            return [parser.OFPActionPushVlan(), name, parser.NXActionUnknown(_CLONE, _PUSH_MPLS)]
        case Divert(dscp):
            return [parser.OFPActionSetField(ip_dscp=dscp), parser.OFPActionSetField(in_port_nxm=0)]
        case Demote():
            return [parser.OFPActionSetField(ip_dscp=0)]
        case PopTag():
            return [parser.OFPActionPopVlan()]
        case CopyClass():
            return [parser.NXActionRegMove("ip_dscp", "vlan_pcp", n_bits=3, src_ofs=3)]
    raise ValueError(f"{action} cannot be written")


def _plain_actions(steps: list[Any]) -> list[Action]:
    """The inverse of `os_ken_actions`. An output that skips EGRESS is not ours."""
    actions: list[Action] = []
    while steps:
        match steps:
            case [
                parser.OFPActionSetField(key="reg0", value=named),
                parser.NXActionResubmitTable(table_id=table),
                parser.OFPActionOutput(port=port),
                *steps,
            ] if (named, table) == (port, EGRESS):
                actions.append(Output(port))
            case [
                parser.NXActionResubmitTable(table_id=table),
                parser.NXActionOutputReg(src="reg0", ofs_nbits=bits),
                *steps,
            ] if (table, bits) == (EGRESS, _WHOLE_REGISTER):
                actions.append(OutputChosen())
            case [parser.OFPActionOutput(port=ofp.OFPP_CONTROLLER), *steps]:
                actions.append(Output(CONTROLLER))
            case [parser.OFPActionGroup(group_id=group), *steps]:
                actions.append(ToGroup(group))
            case [
                parser.OFPActionPushVlan(),
                parser.OFPActionSetField(key="vlan_vid", value=vlan),
                parser.NXActionUnknown(subtype=subtype),
                *steps,
            ] if subtype == _CLONE:
                actions.append(PushTag(vlan & ~TAGGED))
            case [parser.OFPActionPopVlan(), *steps]:
                actions.append(PopTag())
            case [parser.NXActionRegMove(src_field="ip_dscp", dst_field="vlan_pcp"), *steps]:
                actions.append(CopyClass())
            case [
                parser.OFPActionSetField(key="ip_dscp", value=dscp),
                parser.OFPActionSetField(key="in_port_nxm", value=0),
                *steps,
            ]:
                actions.append(Divert(dscp))
            case [parser.OFPActionSetField(key="ip_dscp", value=0), *steps]:
                actions.append(Demote())
            case _:
                return [*actions, Foreign()]
    return actions
