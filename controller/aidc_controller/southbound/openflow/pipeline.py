"""The tables that a packet passes in an OpenFlow switch, and the priorities of their rules.

INGRESS   admits IPv4, fences tenants, ends notifications, and samples for the controller
MARK      colours what comes from a NIC       } by the rules of `counting`; the backend's
PORTS     counts each colour by its way in    } only pass a packet on
FLOWS     counts by NIC pair, and samples     }
ARRIVAL   bars the turns that a packet may not take, and picks out those on a detour
FORWARD   planned rules, above default routes by destination prefix
DETOUR    routes around a failure, for packets that are marked for a detour
EGRESS    is visited before each output: it counts, and takes the colour off before a NIC
LEAVE     makes that visit and the output for a group

What matches nothing is dropped, except in EGRESS.
"""

from enum import IntEnum

from aidc_controller.southbound.openflow.values import IPV4, Field


class Table(IntEnum):
    INGRESS = 0
    MARK = 1
    PORTS = 2
    FLOWS = 3
    ARRIVAL = 9
    FORWARD = 10
    DETOUR = 11


class Priority(IntEnum):
    ADMIT = 1
    SAMPLE = 100
    NOTIFICATION = 200
    FENCE = 300
    TURN = 100
    LOSSY = 150
    DIVERTED = 200
    ROUTE = 100
    """Plus the prefix's length."""
    PLANNED = 1000
    """Plus the pin's specificity."""


FIRST_VLAN = 4092
"""A colour is this VLAN, or the next."""

IS_IPV4 = (Field.ETH_TYPE.value, IPV4, None)
