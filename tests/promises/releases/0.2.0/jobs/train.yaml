# Llama 3 8B on all 8 GPUs of two-sites.yaml. The pipeline stays inside each site, and the
# data-parallel rings cross between them.
name: train
hosts: a-h[0-1],b-h[0-1]
parallelism: {tp: 2, pp: 2, order: tp-pp-dp}
model: llama3-8b
training: {global_batch: 64, micro_batch: 1, sequence: 8192}
