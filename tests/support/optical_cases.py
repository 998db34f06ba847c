from aidc import schema
from aidc.formats import compact
from aidc.job import Flow, Job


def sites(*long_links, names="ab", uplink="6400G", hosts=4):
    site = {"leaves": 1, "hosts_per_leaf": hosts, "otns": 1, "leaf_uplinks": {"capacity": uplink}}
    fabric = {"capacity": "400G", "sites": [site | {"name": name} for name in names]}
    return compact.expand(schema.read(compact.Fabric, fabric | {"long_links": list(long_links)}))


def across(name, *hosts, to="b", seconds=1.0, **more):
    """From each of these hosts of site a to its twin, as much as a NIC sends in `seconds`."""
    size = round(50e9 * seconds)
    flows = (Flow(f"a-h{n}:eth0", f"{to}-h{n}:eth0", size) for n in hosts)
    return Job(name, flows=tuple(flows), **more)


def fitting(rng, count, busy=0.8):
    """Jobs with periods of 4 s or 8 s whose bursts can take turns, on a link that is that busy."""
    # Each slot of a 4 s round holds one job, or a pair of slower ones that alternate.
    pairs = rng.randrange(count // 2 + 1)
    slots = [rng.uniform(1, 3) for _ in range(count - pairs)]
    seconds = [4 * busy * weight / sum(slots) for weight in slots]
    shapes = [(s, 8) for s in seconds[:pairs]] * 2 + [(s, 4) for s in seconds[pairs:]]
    rng.shuffle(shapes)
    return [across(f"job{n}", n, seconds=s, period=period) for n, (s, period) in enumerate(shapes)]


FABRIC = sites({"spares": 3, "length": "120km"})
SPARES = ["a-otn0:3", "a-otn0:4", "a-otn0:5"]
