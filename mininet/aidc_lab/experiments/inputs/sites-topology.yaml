# Three sites, each joined to both others.
capacity: 400Gbps
sites:
  - &site {name: a, leaves: 2, hosts_per_leaf: 1, spines: 2, gateways: 1}
  - {<<: *site, name: b}
  - {<<: *site, name: c}
long_links:
  - {length: 1000km}
