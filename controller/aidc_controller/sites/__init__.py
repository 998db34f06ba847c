"""A controller process in every site, under one planner.

    planner ──Intent, in etcd──► site process ──► switches, agents and hosts
       ▲ ◄───report, in etcd──────── │
       └────counters, by gRPC────────┘

`planner` is the part that runs beside the API, and `local` the part that runs in a site. The other
modules are pure, and say what the two exchange and in which order.
"""
