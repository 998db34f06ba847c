"""A QEMU guest that takes over a lab host's NICs, with their addresses.

    guest's NIC ── tap ⇄ host's NIC ── the lab

Only ICMP stays with the host, where `aidc host` runs and probes. A private cable between the two
carries commands in, and the wrapper's messages out. The CPU is emulated.
"""

import shlex
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from aidc_lab import doctor
from aidc_lab.directory import LabError
from aidc_lab.guests import image
from aidc_lab.inside.relay import relay
from aidc_lab.lab import Lab

GID_INDEX = 1
"""Of a device's IPv4 address."""
_HOST, _GUEST, _PORT = "198.18.3.1", "198.18.3.2", 7000
_BOOT_SECONDS = 240


class Guest:
    """Its RDMA device on rail n is ``rxe<n>``."""

    def __init__(self, lab: Lab, host: str) -> None:
        self.host, self._lab, self._nics = host, lab, lab.topology.ports[host]
        self._daemon = f"guest-{host}"

    def run(self, command: Sequence[str], timeout: float = 300) -> str:
        """Run a command in the guest and return all that it prints. Raises LabError if it fails."""
        with self._lab.open_socket(self.host, socket.AF_INET, socket.SOCK_STREAM) as shell:
            shell.settimeout(timeout)
            try:
                shell.connect((_GUEST, _PORT))
                shell.sendall(
                    f"{shlex.join(command)} </dev/null; printf '\\n%d' $?; exit\n".encode()
                )
                said = shell.makefile(errors="replace").read()
            except OSError as error:
                raise LabError(
                    f"{command[0]} did not end in {self.host}'s guest: {error}"
                ) from None
        output, _, status = said.rstrip("\n").rpartition("\n")
        if status != "0":
            raise LabError(f"{command[0]} failed in {self.host}'s guest: {output.strip()}")
        return output

    def launch(self, initramfs: Path) -> None:
        layout, nics = self._lab.layout, list[str]()
        script = [
            "ip tuntap add guest mode tap",
            f"ip address add {_HOST} peer {_GUEST} dev guest",
            "ip link set guest up",
        ]
        for rail, nic in enumerate(self._nics):
            tap, device = f"guest{rail}", layout.interface(nic)
            everything = "ingress priority 2 protocol all u32 match u32 0 0"
            script += [
                f"ip tuntap add {tap} mode tap",
                f"ip link set {tap} mtu {layout.mtu} txqueuelen 10000 up",
                *(f"tc qdisc add dev {each} ingress" for each in (tap, device)),
                f"tc filter add dev {device} ingress priority 1 protocol ip"
                " u32 match ip protocol 1 0xff classid :1",
                f"tc filter add dev {device} {everything} action mirred egress redirect dev {tap}",
                f"tc filter add dev {tap} {everything} action mirred egress redirect dev {device}",
            ]
            nics += _nic(tap, f",mac={layout.mac(nic)}")
        self._lab.run(self.host, ["sh", "-ec", "\n".join(script)])
        # Under emulation the kernel may fail to measure its clock, so it is told.
        options = f"console=ttyS0 quiet panic=-1 mitigations=off tsc_early_khz={_clock_khz()}"
        command = [
            *("qemu-system-x86_64", "-accel", "tcg", "-m", "256", "-nodefaults", "-no-reboot"),
            *("-display", "none", "-serial", "file:/dev/stdout", "-kernel", str(image.kernel())),
            *("-initrd", str(initramfs), *_nic("guest"), *nics),
            *("-append", f"{options} own={_GUEST} host={_HOST} shell_port={_PORT}"),
        ]
        self._lab.start_daemon(self._daemon, command, node=self.host)

    def configure(self) -> None:
        """Wait until it has booted, and give each NIC its address and an RDMA device."""
        lab, layout, deadline = self._lab, self._lab.layout, time.monotonic() + _BOOT_SECONDS
        while not self._answers():
            if not lab.is_running(self._daemon) or time.monotonic() > deadline:
                said = lab.directory.last_words(self._daemon)
                raise LabError(f"the guest of {self.host} did not boot:\n{said}")
            time.sleep(0.2)
        address, script = lab.topology.address, list[str]()
        for rail, nic in enumerate(self._nics):
            device = f"eth{rail + 1}"
            script += [
                f"ip address add {address[nic]}/32 dev {device}",
                f"ip link set {device} mtu {layout.mtu} up",
                f"ip route add default dev {device} metric {rail}",
                *(
                    f"arp -i {device} -s {address[other]} {layout.destination_mac(nic, other)}"
                    for other in address
                    if other not in self._nics
                ),
                f"rdma link add rxe{rail} type rxe netdev {device}",
            ]
        self.run(["sh", "-ec", "\n".join(script)])

    @contextmanager
    def reaching_daemon(self) -> Iterator[None]:
        """Within the block, the wrapper in the guest reaches the host's daemon."""
        with self._lab.open_socket(self.host, socket.AF_INET, socket.SOCK_STREAM) as listener:
            listener.bind((_HOST, _PORT))
            listener.listen()

            def carry() -> None:
                with suppress(OSError):
                    relay(listener, self._lab.host_daemons.socket(self.host))

            threading.Thread(target=carry, daemon=True).start()
            yield
            listener.shutdown(socket.SHUT_RDWR)

    def _answers(self) -> bool:
        try:
            self.run(["true"], timeout=1)
        except LabError:
            return False
        return True


@contextmanager
def guests(
    lab: Lab, hosts: Sequence[str], programs: Mapping[str, Path] | None = None
) -> Iterator[list[Guest]]:
    """Boot a guest on each of these hosts. They end with the lab.

    `programs` are copied in, each to the path that is its key.
    """
    doctor.require(lab.layout.settings.switches, rdma=True)
    started, initramfs = [Guest(lab, host) for host in hosts], lab.directory.path / "initramfs"
    image.write_initramfs(initramfs, programs or {})
    with ExitStack() as stack:
        for guest in started:
            guest.launch(initramfs)
            stack.enter_context(guest.reaching_daemon())
        for guest in started:
            guest.configure()
        yield started


def _nic(tap: str, more: str = "") -> list[str]:
    """Without a header for offloads, so that every frame is whole."""
    backend = f"tap,id={tap},ifname={tap},script=no,downscript=no,vnet_hdr=off"
    return ["-netdev", backend, "-device", f"virtio-net-pci,netdev={tap},romfile={more}"]


def _clock_khz() -> int:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return round(1000 * float(next(x for x in lines if x.startswith("cpu MHz")).split(":")[1]))
