"""Every command and its summary, by section of the help.

`aidc NAME` is defined in the module NAME of this package, which has a Typer `app`. Only the module
of the command that runs is imported.
"""

SECTIONS: dict[str, dict[str, str]] = {
    "Try it": {
        "demo": "Train across two sites in Mininet: ECMP against the plan.",
        "lab": "Run a topology or an experiment in Mininet.",
    },
    "Describe the fabric and its jobs": {
        "topology": "Read, generate or apply a topology.",
        "job": "Explain, submit and follow jobs.",
        "export": "Write a topology or a plan for another tool.",
    },
    "Plan and rehearse, from files": {
        "plan": "Compute paths and rates.",
        "compare": "Set the plan beside ECMP, greedy and ideal spraying.",
        "advise": "Improve a job, so that it sends less between sites.",
        "predict": "Predict iteration time, memory and efficiency.",
        "size": "Find the long-haul capacity that a target needs.",
        "interleave": "Offset periodic jobs, so that their bursts take turns.",
        "availability": "Estimate goodput under failures.",
        "simulate": "Run jobs packet by packet under a flow-control scheme.",
        "audit": "Check that a fabric can be lossless, and write its settings.",
    },
    "Run the controller": {
        "serve": "Run the controller.",
        "token": "Make a token for one of its users.",
        "agent": "Run a switch's agent.",
        "host": "Run a server's daemon, build its wrapper, or list the servers.",
        "leader": "Show which replica leads.",
        "backup": "Save the controller's state to a file.",
        "restore": "Load a backup into an empty store.",
    },
    "Work with a scheduler": {
        "place": "Pick and order a job's hosts.",
        "slurm": "Register and release Slurm's jobs.",
        "kubernetes": "Read Kubernetes jobs, and label nodes.",
    },
    "Watch the fabric": {
        "status": "Say what is wrong, since when, and who is hurt.",
        "paths": "Show the live plan.",
        "loss": "Show what each link and flow has lost, and why.",
        "delay": "Show one-way delay and jitter.",
        "trace": "Follow one NIC pair hop by hop, now or earlier.",
        "events": "Show what the controller has noticed and done.",
        "ports": "Show the switch ports' state and counters.",
        "discover": "Find the cables by LLDP, and flag miscabling.",
        "metrics": "Print the Prometheus metrics.",
        "agents": "Show the switch agents and what they throttle.",
        "wavelengths": "Show which spare wavelengths are lit.",
        "endpoints": "Rank endpoints by the load and delay of their paths.",
        "verify": "Compare the switches' tables with the wanted ones.",
    },
    "Change the fabric": {
        "drain": "Move traffic off a link or switch, without loss.",
        "undrain": "Put a link or switch back to work.",
        "healing": "Show the quarantined links, or turn quarantine on or off.",
        "rebalance": "Plan all jobs afresh.",
        "bypass": "Go back to plain ECMP, or return from it.",
    },
}
