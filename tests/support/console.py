"""A controller whose console a test can feed with counts, and finding things on its page."""

import asyncio
import inspect
from dataclasses import replace

import numpy as np

from aidc.client import Client
from aidc.topology import node_of
from aidc_controller.embedded import EmbeddedController
from aidc_flowctl.accounting.figures import COUNTED, WIDEST, Column, Figures, Kind, Table

PACKETS = 1000


class Console(EmbeddedController):
    """A controller over the model fabric that serves its console too. It starts at once."""

    def __init__(self, state):
        super().__init__(state)
        self.server = self.__enter__()._server
        self.controller = self.server.controller
        self.url, self.client = f"http://{self.server.http}/", Client(self.address)

    def call(self, function, *arguments, **options):
        """On the controller's event loop."""

        async def call():
            result = function(*arguments, **options)
            return await result if inspect.isawaitable(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()

    def set_link(self, port, *, up):
        super().set_link(port, up=up)
        self.client.wait_installed()

    def measure(self, *intervals):
        """The model fabric carries no packets, so these stand in for its switches' counts."""
        topology = self.controller.revisions.current.topology
        for interval in intervals:
            self.call(self.controller.telemetry._record, interval, topology, {})

    def stop(self):
        self.client.close()
        self.__exit__()

    def _serve(self, settings, started):
        return super()._serve(replace(settings, http=["127.0.0.1:0"]), started)


def counted(topology, flows, end, lost=None, flows_lost=None):
    """A second in which packets were coloured. `lost` is by port, and is lost by each flow there.

    `flows_lost`, by sending NIC, is what the flows' own counts say instead.
    """
    lost = lost or {}
    links = {
        (port,): {} for port in topology.port_number if topology.peer(port) in topology.port_number
    }
    links |= {(port,): {Column.LOST: n, Column.SILENT: n} for port, n in lost.items()}
    edges = {(end,): {} for nic in topology.nics for end in (nic, topology.peer(nic))}
    own = {f.src: sum(lost.get(port, 0) for port in f.path) for f in flows} | (flows_lost or {})
    keyed = {(f.src, f.dst, f.job, *f.path): {Column.LOST: own[f.src]} for f in flows}
    return figures(end, len(Column), links, edges, keyed)


def figures(end, width=WIDEST, links=None, edges=None, flows=None):
    """Each key carried PACKETS of 1,000 bytes in one second, and has its own columns besides."""

    def table(rows, width):
        values = np.zeros((width, len(rows)), np.int64)
        for index, own in enumerate(rows.values()):
            usual = {Column.KNOWN: 1, Column.PACKETS: PACKETS, Column.BYTES: 1000 * PACKETS}
            for column, value in (usual | own).items():
                values[column, index] = value
        return Table(tuple(rows), values)

    tables = {Kind.LINKS: table(links or {}, width), Kind.EDGES: table(edges or {}, width)}
    tables[Kind.FLOWS] = table(flows or {}, COUNTED)
    return Figures(end - 1, end, dict.fromkeys(Kind, table({}, COUNTED)) | tables)


def table(page, title):
    return page.locator(f'table[aria-label="{title}"]')


def rows(page, title):
    """The text of each cell, once the table is there."""
    table(page, title).wait_for()
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return table(page, title).locator("tbody tr").evaluate_all(script)


def records(page, title):
    """The same, with each row's cells by their headings."""
    table(page, title).wait_for()
    script = "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"
    headings, *found = table(page, title).evaluate(script)
    return [dict(zip(headings, row, strict=True)) for row in found]


def section(page, title):
    return page.locator(f'#side section[data-key="{title}"]')


def fact(page, name):
    return page.locator(f'#panel dd[data-key="{name}"]')


def find(page, text):
    page.locator("#find").fill(text)
    page.keyboard.press("Enter")
    page.locator("#panel").get_by_text(text, exact=True).first.wait_for()
    section(page, "Matches").wait_for()


def box(page, name):
    return page.get_by_label(f"{name},").and_(page.locator(".box"))


def line(page, topology, port):
    """The link at a port, on a map that folds nothing."""
    way = f"{node_of(port)} → {node_of(topology.peer(port))}:"
    return page.locator(".bundle").filter(has_text=way)
