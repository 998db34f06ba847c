# Two pods under two planes of cores. The links are unnumbered.
capacity: 400Gbps
sites:
  - {name: a, pods: 2, leaves: 2, hosts_per_leaf: 1, spines: 2, cores: 4, planes: 2}
