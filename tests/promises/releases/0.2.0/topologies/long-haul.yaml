# Two sites of eight hosts, joined by one 1.6 Tbit/s link of 1,000 km.
capacity: 400Gbps
buffer: 64MB
sites:
  - &site
    name: a
    leaves: 2
    hosts_per_leaf: 4
    spines: 1
    gateways: 1
    leaf_uplinks: {capacity: 1.6Tbps}
    spine_uplinks: {capacity: 3.2Tbps}
  - {<<: *site, name: b}
long_links:
  - {capacity: 1.6Tbps, length: 1000km}
