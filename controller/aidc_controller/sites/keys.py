"""Where a site's keys lie in etcd, below the store's name.

intent/SITE/head, intent/SITE/log/...               the planner writes, and the site reads
site/SITE/leader, .../generation, .../report        the site writes, and the planner reads
"""

from urllib.parse import quote, unquote

from aidc_controller.store.etcd.cluster import Location
from aidc_controller.store.etcd.log import INTENTS

LEASE_SECONDS = 3
"""Of a site's owner, and of the planner above the sites. A takeover needs a second more."""
REPORT = "report"


def intent_of(store: Location, site: str) -> Location:
    return store.within(INTENTS).within(quote(site, safe=""))


def all_sites(store: Location) -> Location:
    return store.within("site")


def written_by(store: Location, site: str) -> Location:
    return all_sites(store).within(quote(site, safe=""))


def site_and_key(store: Location, key: str) -> tuple[str, str]:
    """For a key within `all_sites`: the site that it belongs to, and its name there."""
    site, _, name = key.removeprefix(all_sites(store).key("")).partition("/")
    return unquote(site), name
