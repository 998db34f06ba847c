"""gNMI servers on loopback that stand for the switches of a topology."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import grpc

# The SONiC stand-in speaks by pygnmi's messages, which are made from gNMI's own definition.
from pygnmi.spec.v080 import gnmi_pb2

from aidc.topology import Driver, Role, Topology, node_of
from aidc_lab.gnmi.service import Entry, service


class Switch:
    """Its attributes may be changed while it serves. `answer` replaces every answer."""

    def __init__(self, topology, name, credentials=None):
        self.name, self.system, self.answer, self.calls = name, name, None, []
        self.interfaces = {self.interface(topology, port): port for port in topology.ports[name]}
        self.down, self.routes = set(), {}
        self.counts = {name: {"packets": 0, "drops": 0, "errors": 0} for name in self.interfaces}
        self.neighbours = {
            name: (node_of(peer), self.announced_name(topology, peer))
            for name, port in self.interfaces.items()
            if (peer := topology.peer(port)) not in topology.nic_index
        }
        self._server = grpc.server(ThreadPoolExecutor(4), [self.service()], [_Interceptor(self)])
        if credentials:
            self.port = self._server.add_secure_port("127.0.0.1:0", credentials)
        else:
            self.port = self._server.add_insecure_port("127.0.0.1:0")
        self._server.start()

    def interface(self, topology, port):
        return port.partition(":")[2]

    announced_name = interface

    def stop(self):
        self._server.stop(0).wait()


class _Interceptor(grpc.ServerInterceptor):
    def __init__(self, switch):
        self._switch = switch

    def intercept_service(self, continuation, details):
        self._switch.calls.append((details.method, dict(details.invocation_metadata)))
        if answer := self._switch.answer:
            return grpc.stream_stream_rpc_method_handler(lambda _, context: iter([answer(context)]))
        return continuation(details)


class OpenConfigSwitch(Switch):
    """It has no queue counters, and no forwarding table unless it is given `routes`."""

    def service(self):
        tree = {"interfaces": self._interfaces, "lldp": self._lldp}
        return service(["openconfig-interfaces"], tree | {"network-instances": self._instances})

    def _interfaces(self):
        def state(name, counts):
            leaves = {f"{way}-unicast-pkts": counts["packets"] for way in ("in", "out")}
            leaves |= {
                f"{way}-{kind}": counts["packets"]
                for way in ("in", "out")
                for kind in ("pkts", "octets")
            }
            leaves |= {"out-discards": counts["drops"], "in-errors": counts["errors"]}
            return {"oper-status": "DOWN" if name in self.down else "UP", "counters": leaves}

        return {
            Entry("interface", "name", n): {"state": state(n, c)} for n, c in self.counts.items()
        }

    def _lldp(self):
        def heard(system, port):
            state = {
                "system-name": system,
                "port-id": "02:00:00:00:00:01",
                "port-description": port,
            }
            return {"neighbors": {Entry("neighbor", "id", "7"): {"state": state}}}

        interfaces = {Entry("interface", "name", n): heard(*e) for n, e in self.neighbours.items()}
        return {"state": {"system-name": self.system}, "interfaces": interfaces}

    def _instances(self):
        afts = {"ipv4-unicast": {}, "next-hop-groups": {}, "next-hops": {}}
        for number, (prefix, names) in enumerate(self.routes.items()):
            hops = {Entry("next-hop", "index", f"{number}{i}"): n for i, n in enumerate(names)}
            route = {"state": {"next-hop-group": number}}
            afts["ipv4-unicast"][Entry("ipv4-entry", "prefix", prefix)] = route
            group = {"next-hops": {hop: {"state": {"weight": 1}} for hop in hops}}
            afts["next-hop-groups"][Entry("next-hop-group", "id", str(number))] = group
            for hop, name in hops.items():
                afts["next-hops"][hop] = {"interface-ref": {"state": {"interface": name}}}
        instance = {"state": {"type": "openconfig-network-instance-types:DEFAULT_INSTANCE"}}
        return {Entry("network-instance", "name", "DEFAULT"): instance | {"afts": afts}}


class SonicSwitch(Switch):
    """Answers Get as sonic-gnmi's client of the Redis databases does. Labels are its aliases."""

    def interface(self, topology, port):
        return f"Ethernet{8 * topology.ports[node_of(port)].index(port)}"

    def service(self):
        def capabilities(request, context):
            names = ("openconfig-interfaces", "sonic-db")
            return gnmi_pb2.CapabilityResponse(supported_models=[{"name": name} for name in names])

        def handler(function, request):
            return grpc.unary_unary_rpc_method_handler(
                function, request.FromString, lambda message: message.SerializeToString()
            )

        handlers = {
            "Capabilities": handler(capabilities, gnmi_pb2.CapabilityRequest),
            "Get": handler(self._get, gnmi_pb2.GetRequest),
        }
        return grpc.method_handlers_generic_handler("gnmi.gNMI", handlers)

    def _get(self, request, context):
        assert request.encoding == gnmi_pb2.JSON_IETF
        assert not request.prefix.target
        assert len({path.elem[0].name for path in request.path}) == 1, "one database at a time"
        databases, response = self._databases(), gnmi_pb2.GetResponse()
        for path in request.path:
            database, instance, *names = (element.name for element in path.elem)
            assert (path.origin, instance) == ("sonic-db", "localhost")
            value = databases[database]
            for name in names:
                if not (value := value.get(name)):
                    context.abort(grpc.StatusCode.NOT_FOUND, f"No valid entry found for {name}")
            update = response.notification.add().update.add(path=path)
            update.val.json_ietf_val = json.dumps(value).encode()
        return response

    def _databases(self):
        rows, ports, queues = {}, {}, {}
        for number, (name, counts) in enumerate(self.counts.items()):
            stats = {
                f"IF_{way}_{kind}": counts["packets"]
                for way in ("IN", "OUT")
                for kind in ("UCAST_PKTS", "OCTETS")
            }
            stats |= {
                f"IF_{way}_{kind}": 0
                for way in ("IN", "OUT")
                for kind in ("NON_UCAST_PKTS", "DISCARDS")
            }
            stats |= {"IF_IN_ERRORS": counts["errors"], "PFC_3_RX_PKTS": 30, "PFC_4_RX_PKTS": 4}
            ports[name] = f"oid:0x1000000000{number:03x}"
            rows[ports[name]] = {f"SAI_PORT_STAT_{key}": str(n) for key, n in stats.items()}
            for queue, drops in enumerate((counts["drops"], 0)):
                key = queues[f"{name}:{queue}"] = f"oid:0x15000000{number:03x}{queue}"
                rows[key] = {"SAI_QUEUE_STAT_DROPPED_PACKETS": str(drops)}
        states = {
            name: {
                "alias": port.partition(":")[2],
                "oper_status": "down" if name in self.down else "up",
            }
            for name, port in self.interfaces.items()
        }
        return {
            "COUNTERS_DB": {
                "COUNTERS": rows,
                "COUNTERS_PORT_NAME_MAP": ports,
                "COUNTERS_QUEUE_NAME_MAP": queues,
            },
            "CONFIG_DB": {"DEVICE_METADATA": {"localhost": {"hostname": self.system}}},
            "APPL_DB": {
                "PORT_TABLE": states | {"PortInitDone": {"lanes": "0"}},
                "LLDP_ENTRY_TABLE": {
                    name: {"lldp_rem_sys_name": system, "lldp_rem_port_id": port}
                    for name, (system, port) in self.neighbours.items()
                },
                "ROUTE_TABLE": {
                    prefix.removesuffix("/32"): {"ifname": ",".join(names), "protocol": "bgp"}
                    for prefix, names in self.routes.items()
                },
            },
        }


def managed(topology, switches):
    """The topology with no drivers, and with the addresses of these servers."""

    def node(old):
        if old.role is Role.HOST:
            return old
        server = switches.get(old.name)
        address = {"management": "127.0.0.1", "gnmi_port": server.port} if server else {}
        return replace(old, driver=Driver.NONE, **address)

    return Topology(tuple(map(node, topology.nodes)), topology.links)
