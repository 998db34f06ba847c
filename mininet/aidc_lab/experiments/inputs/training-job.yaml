name: ddp
hosts: a-h[0-1],b-h[0-1]
library: gloo
shape: {layers: 2, hidden: 64, heads: 4, ffn: 256, vocabulary: 256, gated: false}
training: {global_batch: 16, sequence: 32, precision: fp32}
