"""Run in a router: python -m aidc_lab.gnmi NAME ADDRESS FAULTS_FILE [LLDP_INTERFACE...]"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from aidc_lab.gnmi.kernel import MODELS, Kernel, network_instances
from aidc_lab.gnmi.neighbours import Neighbours
from aidc_lab.gnmi.service import Tree, service

name, address, faults_file, *trunks = sys.argv[1:]
kernel, neighbours = Kernel(Path(faults_file)), Neighbours(name, trunks)
tree: Tree = {
    "interfaces": kernel.interfaces,
    "qos": kernel.qos,
    "lldp": neighbours.tree,
    "network-instances": network_instances,
}
server = grpc.server(ThreadPoolExecutor(16), [service(MODELS, tree)])
server.add_insecure_port(address)
server.start()
neighbours.run()
