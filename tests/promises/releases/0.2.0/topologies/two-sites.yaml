# Two small sites 1,000 km apart, each with all of the draft's layers below the controller.
capacity: 400Gbps
sites:
  - &site
    name: a
    leaves: 2
    hosts_per_leaf: 2
    rails: 2
    spines: 2
    gateways: 2
    otns: 2
  - {<<: *site, name: b}
long_links:
  - {between: [a, b], links: 2, length: 1000km}
