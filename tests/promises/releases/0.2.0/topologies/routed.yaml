# Two small sites of SONiC switches that run their own BGP, with the operator's addresses.
# Try: aidc export sonic examples/routed.yaml examples/all-reduce.yaml --write sonic
nodes:
  - {name: a-h0, role: host, site: a}
  - {name: a-h1, role: host, site: a}
  - {name: a-l0, role: leaf, site: a, driver: bgp, asn: 65110}
  - {name: a-s0, role: spine, site: a, driver: bgp, asn: 65100}
  - {name: a-s1, role: spine, site: a, driver: bgp, asn: 65100}
  - {name: b-h0, role: host, site: b}
  - {name: b-h1, role: host, site: b}
  - {name: b-l0, role: leaf, site: b, driver: bgp, asn: 65210}
  - {name: b-s0, role: spine, site: b, driver: bgp, asn: 65200}
  - {name: b-s1, role: spine, site: b, driver: bgp, asn: 65200}
links:
  - {a: "a-l0:Ethernet0", b: "a-h0:eth0", capacity: 400G, length: 3m,
     a_address: 172.16.1.0/31, b_address: 172.16.1.1/31}
  - {a: "a-l0:Ethernet8", b: "a-h1:eth0", capacity: 400G, length: 3m,
     a_address: 172.16.1.2/31, b_address: 172.16.1.3/31}
  - {a: "a-l0:Ethernet256", b: "a-s0:Ethernet0", capacity: 400G, length: 30m,
     a_address: 10.10.1.0/31, b_address: 10.10.1.1/31}
  - {a: "a-l0:Ethernet264", b: "a-s1:Ethernet0", capacity: 400G, length: 30m,
     a_address: 10.10.1.2/31, b_address: 10.10.1.3/31}
  - {a: "b-l0:Ethernet0", b: "b-h0:eth0", capacity: 400G, length: 3m,
     a_address: 172.16.2.0/31, b_address: 172.16.2.1/31}
  - {a: "b-l0:Ethernet8", b: "b-h1:eth0", capacity: 400G, length: 3m,
     a_address: 172.16.2.2/31, b_address: 172.16.2.3/31}
  - {a: "b-l0:Ethernet256", b: "b-s0:Ethernet0", capacity: 400G, length: 30m,
     a_address: 10.10.2.0/31, b_address: 10.10.2.1/31}
  - {a: "b-l0:Ethernet264", b: "b-s1:Ethernet0", capacity: 400G, length: 30m,
     a_address: 10.10.2.2/31, b_address: 10.10.2.3/31}
  - {a: "a-s0:Ethernet256", b: "b-s0:Ethernet256", capacity: 400G, length: 100km,
     a_address: 10.20.0.0/31, b_address: 10.20.0.1/31}
  - {a: "a-s1:Ethernet256", b: "b-s1:Ethernet256", capacity: 400G, length: 100km,
     a_address: 10.20.0.2/31, b_address: 10.20.0.3/31}
