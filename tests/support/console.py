"""Finding things on the console's page."""

from aidc.topology import node_of


def table(page, title):
    return page.get_by_role("table", name=title)


def rows(page, title):
    """The text of each cell, once the table is there."""
    table(page, title).wait_for()
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return table(page, title).locator("tbody tr").evaluate_all(script)


def box(page, name):
    return page.get_by_label(f"{name},").and_(page.locator(".box"))


def line(page, topology, port):
    """The link at a port, on a map that folds nothing."""
    way = f"{node_of(port)} → {node_of(topology.peer(port))}:"
    return page.locator(".bundle").filter(has_text=way)
