"""Compiles wrapper.c against the libibverbs of this machine."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from aidc.errors import AidcError

SOURCE = Path(__file__).with_name("wrapper.c")
NAME = "libibverbs.so.1"

_FLAGS = ("-shared", "-fPIC", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread")
_WRAPPED = "IBVERBS_1.1 { global: ibv_modify_qp; ibv_destroy_qp; local: *; };"
_NEEDS = "the wrapper needs a C compiler and libibverbs-dev (rdma-core-devel on Red Hat)"


def system_library() -> Path:
    found = Path(_compile(f"-print-file-name={NAME}").strip())
    if not found.is_absolute():
        raise AidcError(f"there is no {NAME}: {_NEEDS}")
    # Its directory may be reached by a link, but its own name must outlast an upgrade.
    return found.parent.resolve() / NAME


def build(directory: Path, real: Path | None = None, flags: Sequence[str] = ()) -> Path:
    """Write the wrapper into the directory, under both names of libibverbs. Returns its path.

    The wrapper defines two functions. It depends on the `real` library, where the dynamic linker
    finds all others, provided that the wrapper lists the same symbol versions.
    """
    real, target = real or system_library(), directory.absolute() / NAME
    if target.parent.resolve() == real.parent.resolve():
        raise AidcError(f"{directory} holds the real {NAME}: give the wrapper its own directory")
    versions = {name.decode() for name in re.findall(rb"IBVERBS_[\w.]+", real.read_bytes())}
    with tempfile.TemporaryDirectory() as scratch:
        script, stub, built = (Path(scratch, name) for name in ("versions", "stub.so", NAME))
        others = (f"{version} {{}};" for version in sorted(versions - {"IBVERBS_1.1"}))
        script.write_text("\n".join((_WRAPPED, *others)))
        # Linked by its own name, the real library would resolve to the wrapper. A stub lends it
        # its full path as a name.
        _compile("-shared", "-x", "c", os.devnull, "-Xlinker", f"-soname={real}", "-o", stub)
        linking = f"-Wl,--version-script={script}", "-Wl,--no-as-needed", stub, "-ldl"
        _compile(*_FLAGS, *flags, f'-DREAL_LIBRARY="{real}"', SOURCE, *linking, "-o", built)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            # Running programs keep the file that they have mapped.
            for old in (target, link := target.with_suffix("")):
                old.unlink(missing_ok=True)
            shutil.copy(built, target)
            link.symlink_to(NAME)
        except OSError as error:
            raise AidcError(f"{directory}: cannot write there: {error.strerror}") from None
    return target


def _compile(*arguments: str | Path) -> str:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    try:
        done = subprocess.run([*compiler, *arguments], capture_output=True, text=True)
    except OSError as error:
        raise AidcError(f"cannot run {compiler[0]} ({error.strerror}): {_NEEDS}") from None
    if done.returncode:
        raise AidcError(f"{_NEEDS}, and {compiler[0]} said:\n{done.stderr.strip()}")
    return done.stdout
