"""What telemetry may reach in a controller: its switches' instruments, and room in its store."""

from collections.abc import Mapping

from aidc_controller.planning.writer import Writer
from aidc_controller.southbound.reconciler import Reconciler


class Seat:
    def __init__(self, writer: Writer, reconciler: Reconciler, *, may_write: bool) -> None:
        self._writer, self._reconciler, self._may_write = writer, reconciler, may_write

    def budget_used(self) -> dict[str, int]:
        """How much of its `max_rules` each switch needs for forwarding."""
        return self._reconciler.rules_used()

    def take_kept(self) -> dict[str, bytes]:
        """What earlier controllers gave to `keep`."""
        kept, self._writer.kept = self._writer.kept, {}
        return kept

    async def keep(self, values: Mapping[str, bytes | None]) -> None:
        await self._writer.keep(values)
