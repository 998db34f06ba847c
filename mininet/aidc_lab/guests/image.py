"""What a guest boots: Debian's kernel, which is unpacked and never installed, and an initramfs.

The kernel, its modules and BusyBox are fetched once and cached. The programs are this machine's.
"""

import lzma
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from aidc_flowctl.host import wrapper
from aidc_lab import sandbox
from aidc_lab.directory import LabError

KERNEL_PACKAGE = "linux-image-amd64"
"""Debian's cloud kernel has no Soft-RoCE."""
PROGRAMS = ("rdma", "socat", "ib_write_bw", "ib_read_bw", "ib_send_bw")
DRIVER_FILE = Path("/etc/libibverbs.d/rxe.driver")
WRAPPER_DIRECTORY = "/opt/aidc"

_MODULES = ("virtio_pci", "virtio_net", "crc32_generic", "ib_uverbs", "rdma_ucm", "rdma_rxe")
_INIT = Path(__file__).with_name("init.sh")
_XZ_MAGIC = b"\xfd7zXZ\x00"


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "aidc", "guest")


def kernel_package() -> str | None:
    """The package that holds Debian's present kernel, if apt knows one."""
    if not shutil.which("apt-cache"):
        return None
    listed = subprocess.run(
        ["apt-cache", "depends", KERNEL_PACKAGE], capture_output=True, text=True
    )
    found = re.search(r"linux-image-\d\S+", listed.stdout)
    return found and found[0]


def kernel() -> Path:
    """The kernel's file. The first call downloads it."""
    if not cache().exists():
        try:
            cache().parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache().parent) as scratch:
                _fetch(Path(scratch)).rename(cache())
        except OSError as error:
            raise LabError(f"cannot make {cache()}: {error}; set XDG_CACHE_HOME") from None
    return cache() / "vmlinux"


def write_initramfs(path: Path, extra: Mapping[str, Path]) -> None:
    """`extra` has more programs, by their paths in the guest."""
    with tempfile.TemporaryDirectory() as scratch:
        root = shutil.copytree(kernel().parent / "root", Path(scratch, "root"))
        wrapper.build(root / WRAPPER_DIRECTORY.lstrip("/"))
        for inside, source in dict(_files(extra)).items():
            (target := root / inside.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)
        (root / "init").chmod(0o755)
        names = "".join(f"{each.relative_to(root)}\n" for each in sorted(root.rglob("*")))
        _run(root / "busybox", "cpio", "-o", "-H", "newc", "-F", path, cwd=root, feed=names)


def _files(extra: Mapping[str, Path]) -> Iterator[tuple[str, Path]]:
    """Each file's path in the guest, and here."""
    search, verbs = sandbox.environment()["PATH"], wrapper.system_library()
    programs = {f"/bin/{name}": Path(shutil.which(name, path=search) or name) for name in PROGRAMS}
    # These two are loaded by name as a program runs, so ldd does not list them.
    loaded = *verbs.parent.glob("libibverbs/librxe-*.so"), verbs.with_name("libgcc_s.so.1")
    binaries = programs | dict(extra) | {str(path): path for path in (verbs, *loaded)}
    yield from (*binaries.items(), ("/init", _INIT), (str(DRIVER_FILE), DRIVER_FILE))
    for library in re.findall(r"(/\S+) \(0x", _run("ldd", *binaries.values())):
        yield library, Path(library)


def _fetch(scratch: Path) -> Path:
    if not (package := kernel_package()):
        raise LabError(f"apt knows no {KERNEL_PACKAGE}: on Debian, run `sudo apt update`")
    _run("apt-get", "download", "-qq", package, "busybox-static", cwd=scratch)
    unpacked, made = scratch / "unpacked", scratch / "made"
    for file in scratch.glob("*.deb"):
        _run("dpkg", "-x", file, unpacked)
    (modules := made / "root" / "modules").mkdir(parents=True)
    shutil.copy(next(unpacked.glob("**/bin/busybox")), made / "root")

    # QEMU can boot the kernel's ELF file, and so need not emulate its decompression.
    image = next(unpacked.glob("boot/vmlinuz-*"))
    version, packed = image.name.removeprefix("vmlinuz-"), image.read_bytes()
    if _XZ_MAGIC in packed:
        packed = lzma.LZMADecompressor().decompress(packed[packed.index(_XZ_MAGIC) :])
    (made / "vmlinux").write_bytes(packed)

    base = unpacked if (unpacked / "lib/modules").exists() else unpacked / "usr"
    _run("depmod", "-b", base, version)
    needed = _run("modprobe", "-d", base, "-S", version, "--show-depends", "--all", *_MODULES)
    for number, file in enumerate(dict.fromkeys(re.findall(r"^insmod (.+?\.ko\S*)", needed, re.M))):
        shutil.copy(file, modules / f"{number:02}-{Path(file).name}")
    return made


def _run(*command: str | Path, cwd: Path | None = None, feed: str = "") -> str:
    done = subprocess.run(
        command, cwd=cwd, env=sandbox.environment(), input=feed, capture_output=True, text=True
    )
    if done.returncode:
        said = done.stderr.strip()
        advice = "; `sudo apt update` may help" if command[0] == "apt-get" else ""
        raise LabError(f"cannot build the guests' image: {command[0]} said: {said}{advice}")
    return done.stdout
