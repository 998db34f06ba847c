# Two sites with one wavelength between them, and three more that can be lit on demand.
capacity: 400Gbps
sites:
  - &site {name: a, leaves: 1, hosts_per_leaf: 4, otns: 1, leaf_uplinks: {capacity: 1600Gbps}}
  - {<<: *site, name: b}
long_links:
  - {links: 1, spares: 3, length: 120km}
