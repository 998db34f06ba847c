"""A gNMI server for each of the lab's FRR routers, which tells what the router's kernel holds."""
