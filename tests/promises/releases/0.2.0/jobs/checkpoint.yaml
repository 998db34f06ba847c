# Every half hour, site a of two-sites.yaml writes a checkpoint to site b and reads data from it.
name: checkpoint
hosts: a-h[0-1]
model: llama3-8b
storage: {hosts: b-h1, dataset: 20GB}
period: 30min
