"""Slow work for a worker's process, which has to import what it runs."""

import time

from aidc_controller.planning import watchdog


def spin():
    watchdog.step()
    while True:
        pass


def work_in_steps(cpu_seconds):
    end = time.process_time() + cpu_seconds
    while time.process_time() < end:
        watchdog.step()


def work_in_native_code(seconds):
    """No line of Python runs until this returns, as in a solver."""
    any(map((time.monotonic() + seconds).__lt__, iter(time.monotonic, None)))


def sleep_after_touching(path):
    path.touch()
    time.sleep(600)
