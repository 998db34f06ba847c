# The link between the leaves has half the rate of a NIC.
nodes:
  - {name: h0, role: host}
  - {name: h1, role: host}
  - {name: l0, role: leaf}
  - {name: l1, role: leaf}
links:
  - {a: "h0:eth0", b: "l0:1", capacity: 400Gbps}
  - {a: "l0:2", b: "l1:2", capacity: 200Gbps}
  - {a: "h1:eth0", b: "l1:1", capacity: 400Gbps}
