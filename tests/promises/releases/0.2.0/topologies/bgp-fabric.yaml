# Two sites that run their own BGP. Links inside a site are unnumbered, and the long links are not.
# The management addresses are those of `aidc lab up --switches frr`.
nodes:
  - {name: a-h0, role: host, site: a}
  - {name: a-l0, role: leaf, site: a, driver: none, asn: 65101, management: 198.18.1.1}
  - {name: a-gw0, role: gateway, site: a, driver: none, asn: 65111, management: 198.18.1.2}
  - {name: a-gw1, role: gateway, site: a, driver: none, asn: 65112, management: 198.18.1.3}
  - {name: b-h0, role: host, site: b}
  - {name: b-l0, role: leaf, site: b, driver: none, asn: 65201, management: 198.18.1.4}
  - {name: b-gw0, role: gateway, site: b, driver: none, asn: 65211, management: 198.18.1.5}
  - {name: b-gw1, role: gateway, site: b, driver: none, asn: 65212, management: 198.18.1.6}
links:
  - {a: "a-h0:eth0", b: "a-l0:swp1", capacity: 400G, a_address: 172.16.1.2/24, b_address: 172.16.1.1/24}
  - {a: "b-h0:eth0", b: "b-l0:swp1", capacity: 400G, a_address: 172.16.2.2/24, b_address: 172.16.2.1/24}
  - {a: "a-l0:swp2", b: "a-gw0:swp1", capacity: 400G}
  - {a: "a-l0:swp3", b: "a-gw1:swp1", capacity: 400G}
  - {a: "b-l0:swp2", b: "b-gw0:swp1", capacity: 400G}
  - {a: "b-l0:swp3", b: "b-gw1:swp1", capacity: 400G}
  - {a: "a-gw0:swp2", b: "b-gw0:swp2", capacity: 400G, length: 1000km, a_address: 10.10.0.0/31, b_address: 10.10.0.1/31}
  - {a: "a-gw0:swp3", b: "b-gw0:swp3", capacity: 400G, length: 1000km, a_address: 10.10.0.2/31, b_address: 10.10.0.3/31}
  - {a: "a-gw1:swp2", b: "b-gw1:swp2", capacity: 400G, length: 1000km, a_address: 10.10.0.4/31, b_address: 10.10.0.5/31}
  - {a: "a-gw1:swp3", b: "b-gw1:swp3", capacity: 400G, length: 1000km, a_address: 10.10.0.6/31, b_address: 10.10.0.7/31}
