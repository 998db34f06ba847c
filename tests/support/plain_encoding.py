"""A rule encoded as an os-ken application would: the reference for bytes and for speed."""

from socket import inet_ntoa

from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from aidc_controller.southbound.openflow.codec import (
    PROTOCOL,
    SAMPLE_BYTES,
    serialise,
)
from aidc_controller.southbound.openflow.cookies import COOKIE, COOKIE_MASK
from aidc_controller.southbound.openflow.values import CONTROLLER, EGRESS, Field, GoTo, Output


def plain_flow_mod(rule, command, xid):
    adding = command == ofp.OFPFC_ADD
    message = parser.OFPFlowMod(
        PROTOCOL,
        cookie=COOKIE,
        cookie_mask=0 if adding else COOKIE_MASK,
        table_id=rule.table,
        command=command,
        priority=rule.priority,
        out_port=ofp.OFPP_ANY,
        out_group=ofp.OFPG_ANY,
        match=parser.OFPMatch(**dict(_field(*field) for field in rule.match)),
        instructions=_instructions(rule.actions) if adding else [],
    )
    return serialise(message, xid)


def _field(field, value, mask):
    name = Field(field).name.lower()
    spell = (lambda number: inet_ntoa(number.to_bytes(4))) if "ipv4" in name else int
    return name, spell(value) if mask is None else (spell(value), spell(mask))


def _instructions(actions):
    applied, later = [], []
    for action in actions:
        if isinstance(action, GoTo):
            later.append(parser.OFPInstructionGotoTable(action.table))
        elif isinstance(action, Output):
            copied = SAMPLE_BYTES if action.port == CONTROLLER else 0
            if not copied:
                applied.append(parser.OFPActionSetField(reg0=action.port))
                applied.append(parser.NXActionResubmitTable(table_id=EGRESS))
            applied.append(parser.OFPActionOutput(action.port, copied))
        else:
            applied.append(parser.OFPActionGroup(action.group))
    now = [parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, applied)] if applied else []
    return now + later
