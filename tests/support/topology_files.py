"""One small topology file in each format that aidc reads."""

EXPLICIT = """\
nodes:
  - {name: h0, role: host, site: a}
  - {name: "1", role: leaf, site: a}
  - {name: 0010, role: leaf, site: no}
links:
  - {a: "h0:eth0", b: 1:20, capacity: 400Gbps}
  - {a: "1:21", b: "0010:up", capacity: 800Gbps, length: 120km}
"""

PODS = """\
capacity: 400G
sites:
  - &a {name: a, pods: 2, leaves: 4, hosts_per_leaf: 6, rails: 2, spines: 2, gateways: 2}
  - {<<: *a, name: b, pods: 1}
long_links: [{}]
"""

NS3 = """\
6 4 5
1 2 4 5
0 1 100Gbps 1000ns 0
1 2 400Gbps 0.001ms 0
3 4 100Gbps 1us 0
4 5 400Gbps 1us 0
2 5 400Gbps 0.5ms 0.001
"""

CONTAINERLAB = """\
name: twin
topology:
  defaults: {kind: linux}
  kinds:
    linux: {image: "example/tools:${TAG:=1}"}
  groups:
    routers: {image: "example/frr:9"}
  nodes:
    wide: {kind: nokia_sros, exec: [touch ran]}
    dcgw-dc1: {group: routers}
    dcgw-dc2: {group: routers}
    1st-beleaf-dc1: {labels: {topoViewer-role: spine}}
    box-dc2: {group: routers}
    ann-dc1:
    bob:
  links:
    - endpoints: ["ann-dc1:eth1", "1st-beleaf-dc1:ethernet-1/1/2"]
    - endpoints: ["1st-beleaf-dc1:e1-9", "dcgw-dc1:eth1"]
    - {endpoints: ["dcgw-dc1:eth2", "wide:eth1"], vars: {length: 40km}}
    - endpoints: ["dcgw-dc2:eth2", "wide:eth2"]
    - type: veth
      endpoints: [{node: box-dc2, interface: eth9}, {node: dcgw-dc2, interface: eth1}]
      labels: {Speed: 100G}
    - endpoints: ["bob:eth1", "box-dc2:eth1"]
    - endpoints: ["bob:eth2", "host:tap0"]
    - {type: macvlan, endpoint: {node: bob, interface: eth3}, host-interface: eno1}
"""

CUMULUS = """\
# A comment that Graphviz would take only here.
graph lab {
  BFD="upMinTx=250, detectMult=4"
  "t1" [function="leaf" config="./never_run.sh"]
  "t2" [function="leaf"]  # and one that it would not
  "top" [function="spine"]
  "m1" [function="host"] "m2" [function="host"]
  "watch" [function="oob-switch"]
  "ghost" [function="fake"]
  "m1":"eth1" -- "t1":"swp1" [left_mac="00:03:00:11:11:01"]
  "m2":"eth1" -- "t2":"swp1"
  "t1":"swp51" -- "top":"swp1"
  "t2":"swp51" -- "top":"swp2"
  "t1":"swp45" -- "t1":"swp46"
  "t1":"swp9" -- "ghost":"swp1"
  "m1":"eth0" -- "watch":"swp1"
  "m2":"eth0" -- "watch":"swp2"
}
"""

HEADER = "From,From Port,To,To Port,Speed,Length"

ROWS = """\
gpu1,eth0,leaf-é,1,400G,2.5m
gpu1,eth1,leaf2,1,400G,3m
gpu2,eth0,leaf2,2,400G,3m
leaf-é,9,leaf2,9,800G,1500m
"""

SHEET = f"{HEADER}\n{ROWS}"

HOST_LIST = "ip,DSW,PSW,ASW\n0dc1aaaaaaaaaaaa,G1,P1,S1\n0dc2aaaaaaaaaaaa,G1,P1,S1\nc,G1,P2,S1\n"
