"""A program that loads libibverbs as NCCL does, and the wrapper on a machine with no device."""

import os
import shutil
import subprocess
from pathlib import Path

from aidc_flowctl.host import wrapper

HERE = Path(__file__).parent
SANITISERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g")


def can_build():
    return bool(shutil.which("cc")) and Path("/usr/include/infiniband/verbs.h").exists()


def compiled(source, target, *flags):
    subprocess.run(["cc", "-Wall", "-Werror", HERE / source, "-o", target, *flags], check=True)
    return target


def like_nccl(directory, *flags):
    return compiled("like_nccl.c", directory / "like_nccl", "-ldl", *flags)


def wrapper_without_device(directory, *flags):
    (script := directory / "versions").write_text("IBVERBS_1.1 { global: ibv_*; };")
    linking = "-shared", "-fPIC", f"-Wl,--version-script={script},-soname,{wrapper.NAME}"
    real = compiled("no_device.c", directory / wrapper.NAME, *linking, *flags)
    return wrapper.build(directory / "wrapper", real, flags)


class Program:
    """A running like_nccl. Leaving the block checks that it ended well."""

    def __init__(self, program, destination="10.0.1.1", **variables):
        self.microseconds = []
        self.process = subprocess.Popen(
            [program, f"::ffff:{destination}"],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def connect(self):
        """The flow label that the new queue pair got."""
        print("c", file=self.process.stdin, flush=True)
        _, label, taken = map(int, self.process.stdout.readline().split())
        self.microseconds.append(taken)
        return label

    def destroy(self):
        print("d", file=self.process.stdin, flush=True)
