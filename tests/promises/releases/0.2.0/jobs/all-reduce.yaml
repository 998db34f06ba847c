# One all-reduce over two-sites.yaml, with the hosts in a poor order. Try `aidc advise` on it.
name: all-reduce
hosts: a-h0,b-h0,a-h1,b-h1
collectives:
  - {op: all-reduce, bytes: 1GB}
