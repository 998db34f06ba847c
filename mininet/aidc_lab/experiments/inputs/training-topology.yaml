# The job runs on two hosts in each site. Site a has two more, to time it in one site.
capacity: 10Mbps
sites:
  - {name: a, leaves: 1, hosts_per_leaf: 4, gateways: 2}
  - {name: b, leaves: 1, hosts_per_leaf: 2, gateways: 2}
long_links:
  - {between: [a, b], links: 1, capacity: 4Mbps, length: 1000km}
