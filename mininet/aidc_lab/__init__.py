"""The Mininet lab: any small topology on Open vSwitch or FRR, under the real controller."""

from aidc_lab.counters import PortCounters
from aidc_lab.directory import LabError
from aidc_lab.hosts import Hosts, Outcome
from aidc_lab.lab import Lab
from aidc_lab.layout import Settings, Switches
from aidc_lab.transport import Delivery, Transfer

__all__ = [
    "Delivery",
    "Hosts",
    "Lab",
    "LabError",
    "Outcome",
    "PortCounters",
    "Settings",
    "Switches",
    "Transfer",
]
