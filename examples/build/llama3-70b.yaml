# Llama 3 70B on all 896 GPUs of sites.yaml, laid out as it would be in one site.
name: llama3-70b
hosts: west-h[0-31],east-h[0-63],north-h[0-15]
model: llama3-70b
parallelism: {tp: 8, pp: 4}
training: {global_batch: 1792, sequence: 8192, sharding: zero1, overlap: true, virtual_stages: 4}
