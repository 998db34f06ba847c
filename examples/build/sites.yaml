# Three unequal sites of 8-GPU hosts, on 8 rails: 64, 32 and 16 hosts. East is in the middle.
# A long link is one wavelength. `aidc size` says how many of them to lease.
capacity: 400Gbps
sites:
  - &east
    name: east
    leaves: 32
    hosts_per_leaf: 16
    rails: 8
    spines: 16
    gateways: 4
    spine_uplinks: {links: 2}
  - {<<: *east, name: west, leaves: 16}
  - {<<: *east, name: north, leaves: 8}
long_links:
  - {between: [east, west], links: 2, capacity: 800Gbps, length: 200km}
  - {between: [east, north], links: 1, capacity: 800Gbps, length: 600km}
