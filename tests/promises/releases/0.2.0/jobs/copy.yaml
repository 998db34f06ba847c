# Bare flows: each NIC of site a sends to a NIC of site b.
name: copy
flows:
  - {src: "a-h0:eth0", dst: "b-h0:eth0", bytes: 1GB}
  - {src: "a-h0:eth1", dst: "b-h0:eth1", bytes: 1GB}
  - {src: "a-h1:eth0", dst: "b-h1:eth0", bytes: 1GB}
  - {src: "a-h1:eth1", dst: "b-h1:eth1", bytes: 1GB}
