# Three leaves under two spines that share an ASN, with an address at every port.
nodes:
  - {name: h0, role: host}
  - {name: h1, role: host}
  - {name: h2, role: host}
  - {name: l0, role: leaf, asn: 65010}
  - {name: l1, role: leaf, asn: 65011}
  - {name: l2, role: leaf, asn: 65012}
  - {name: s0, role: spine, asn: 65000}
  - {name: s1, role: spine, asn: 65000}
links:
  - {a: "h0:eth0", b: "l0:swp1", capacity: 400G, a_address: 172.16.0.2/24, b_address: 172.16.0.1/24}
  - {a: "h1:eth0", b: "l1:swp1", capacity: 400G, a_address: 172.16.1.2/24, b_address: 172.16.1.1/24}
  - {a: "h2:eth0", b: "l2:swp1", capacity: 400G, a_address: 172.16.2.2/24, b_address: 172.16.2.1/24}
  - {a: "l0:swp2", b: "s0:swp1", capacity: 400G, a_address: 10.1.0.0/31, b_address: 10.1.0.1/31}
  - {a: "l0:swp3", b: "s1:swp1", capacity: 400G, a_address: 10.1.0.2/31, b_address: 10.1.0.3/31}
  - {a: "l1:swp2", b: "s0:swp2", capacity: 400G, a_address: 10.1.1.0/31, b_address: 10.1.1.1/31}
  - {a: "l1:swp3", b: "s1:swp2", capacity: 400G, a_address: 10.1.1.2/31, b_address: 10.1.1.3/31}
  - {a: "l2:swp2", b: "s0:swp3", capacity: 400G, a_address: 10.1.2.0/31, b_address: 10.1.2.1/31}
  - {a: "l2:swp3", b: "s1:swp3", capacity: 400G, a_address: 10.1.2.2/31, b_address: 10.1.2.3/31}
