"""What lights and releases wavelengths: the interface, and a driver that runs a program."""

import asyncio
import os
import shlex
import shutil
import signal
import tempfile
from contextlib import suppress
from typing import Protocol

from aidc.errors import AidcError
from aidc.operations import Wavelength

COMMAND_SECONDS = 600.0
_LAST_WORDS = 300


class OpticalError(AidcError):
    """The equipment did not do what it was asked."""


class OpticalDriver(Protocol):
    """A call returns once it is done, or raises OpticalError. After a restart it may come again."""

    async def light(self, wavelength: Wavelength) -> None: ...

    async def release(self, wavelength: Wavelength) -> None: ...


class CommandDriver:
    """Runs ``COMMAND light|release PORT PEER BITS_PER_SECOND``, without a shell."""

    def __init__(self, command: str, timeout: float = COMMAND_SECONDS) -> None:
        try:
            self._command, self._timeout = shlex.split(command), timeout
        except ValueError as error:
            raise OpticalError(f"the optical driver {command!r}: {error}") from None
        if not (self._command and shutil.which(self._command[0])):
            raise OpticalError(f"the optical driver {command!r} is not a program that can be run")

    async def light(self, wavelength: Wavelength) -> None:
        await self._run("light", wavelength)

    async def release(self, wavelength: Wavelength) -> None:
        await self._run("release", wavelength)

    async def _run(self, verb: str, wavelength: Wavelength) -> None:
        arguments = verb, wavelength.port, wavelength.peer, f"{wavelength.capacity:.0f}"
        # A pipe would stay open for as long as any daemon that the program starts.
        with tempfile.TemporaryFile() as errors:
            try:
                process = await asyncio.create_subprocess_exec(
                    *(*self._command, *arguments),
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=asyncio.subprocess.DEVNULL,
                    stderr=errors,
                    start_new_session=True,
                )
            except OSError as error:
                raise OpticalError(f"the driver did not start: {error.strerror}") from None
            try:
                async with asyncio.timeout(self._timeout):
                    status = await process.wait()
            except TimeoutError:
                raise OpticalError(f"the driver took over {self._timeout:g} s") from None
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    await process.wait()
            if status:
                errors.seek(max(errors.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
                said = errors.read().decode(errors="replace")
                words = "".join(c if c.isprintable() else " " for c in said).split()
                raise OpticalError(" ".join(words) or f"the driver ended with status {status}")
