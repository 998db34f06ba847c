"""Settings that agree from end to end: SONiC's buffer and QoS tables, the NICs' and NCCL's."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote

from aidc.errors import AidcError
from aidc.formats.sonic import SwitchConfig, port_names, unnamed_note
from aidc.topology import Topology
from aidc_flowctl import dcqcn
from aidc_flowctl.audit.buffers import port_headroom, switch_headroom
from aidc_flowctl.audit.lookup import Lookup
from aidc_flowctl.audit.profiles import Profile
from aidc_flowctl.audit.sonic_tables import Fragment
from aidc_flowctl.frames import CNP_DSCP, DATA_DSCP, DATA_PRIORITY, ECN_CAPABLE

_TRAFFIC_CLASS = DATA_DSCP << 2 | ECN_CAPABLE
_CHIP_PERIOD = 10e-6


class Settings(NamedTuple):
    files: dict[str, str]
    """Each file's text, by its relative path."""
    notes: list[str]
    """What the user should know before loading them."""


def settings(
    topology: Topology,
    mtu: int,
    *,
    first_hop: bool = False,
    own: Sequence[Profile] = (),
    configs: Mapping[str, SwitchConfig] | None = None,
) -> Settings:
    """The settings for end-to-end DCQCN, or for first-hop control.

    Under first-hop control ECN marking is off, since the receiver's late CNPs undo the gain. `own`
    is the switches' own headroom table, and `configs` holds each switch's present configuration.
    """
    for switch in switch_headroom(topology, port_headroom(topology, mtu)).values():
        if switch.headroom_bytes >= switch.buffer_bytes:
            cause = f"PFC headroom does not fit {switch.switch}'s buffer"
            raise AidcError(f"no settings written: {cause}")
    configs, lookup, files = configs or {}, Lookup(own, mtu), {}
    names = port_names(topology, configs)
    for name, ports in names.items():
        fragment = Fragment(configs[name].tables if name in configs else {}, lookup, len(ports))
        for port, port_name in ports.items():
            link = topology.link[port]
            fragment.add_port(port_name, link, pfc=topology.has_pfc(link), marks=not first_hop)
        files[f"sonic/{quote(name, safe='')}.json"] = json.dumps(fragment.tables, indent=2) + "\n"
    files |= {
        "sonic/pg_profile_lookup.ini": lookup.text(filter(topology.has_pfc, topology.links)),
        "nic.sh": _nic_script(_tuning(topology, first_hop)),
        "nccl.env": f"# DSCP {DATA_DSCP}, ECN-capable.\nNCCL_IB_TC={_TRAFFIC_CLASS}\n",
    }
    notes = [unnamed_note(topology, names)]
    if not own:
        notes.append(
            "pg_profile_lookup.ini holds more headroom than most chips need, because the switches'"
            " own table is not known: add only the rows that it lacks, or give it (--check)"
        )
    return Settings(files, list(filter(None, notes)))


def _tuning(topology: Topology, first_hop: bool) -> dcqcn.Tuning:
    if first_hop:
        return dcqcn.for_first_hop(_CHIP_PERIOD)
    delays = [link.delay_seconds for link in topology.links if topology.is_long(link)]
    return dcqcn.for_distance(2 * max(delays)) if delays else dcqcn.STOCK


def _nic_script(tuning: dcqcn.Tuning) -> str:
    def microseconds(seconds: float) -> int:
        return max(1, round(seconds * 1e6))

    def megabits(share: float) -> str:
        return f"$(((speed * {round(share * 1e6)} + 999999) / 1000000))"

    reaction = {
        f"enable/{DATA_PRIORITY}": 1,
        "dce_tcp_g": min(1023, round(1024 * (1 - tuning.gain))),
        "dce_tcp_rtt": microseconds(tuning.alpha_interval),
        "rate_reduce_monitor_period": microseconds(tuning.cut_interval),
        "rpg_time_reset": microseconds(tuning.increase_interval),
        "rpg_threshold": tuning.fast_recovery_steps,
        "rpg_ai_rate": megabits(tuning.additive_increase),
        "rpg_hai_rate": megabits(tuning.hyper_increase),
        "rpg_min_rate": megabits(tuning.least_rate),
    }
    pfc = ",".join(str(int(priority == DATA_PRIORITY)) for priority in range(8))
    lines = [
        "#!/bin/sh",
        "# PFC and DCQCN for one NVIDIA ConnectX NIC. Usage: sh nic.sh INTERFACE",
        "set -eu",
        'nic="/sys/class/net/${1:?name the interface}"',
        'speed=$(cat "$nic/speed")',
        f'mlnx_qos -i "$1" --trust dscp --pfc {pfc}',
        f'echo 1 > "$nic/ecn/roce_np/enable/{DATA_PRIORITY}"',
        f'echo {CNP_DSCP} > "$nic/ecn/roce_np/cnp_dscp"',
        *(f'echo {value} > "$nic/ecn/roce_rp/{key}"' for key, value in reaction.items()),
    ]
    return "\n".join(lines) + "\n"
