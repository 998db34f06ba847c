# Each gateway has two parallel links to its twin in the other site.
capacity: 400Gbps
sites:
  - &site {name: a, leaves: 1, hosts_per_leaf: 1, gateways: 2}
  - {<<: *site, name: b}
long_links:
  - {between: [a, b], links: 2, length: 1000km}
