# On long-haul.yaml: two senders meet at one receiver, 5 ms beyond any switch that could slow them.
name: incast
flows:
  - {src: "a-h0:eth0", dst: "b-h0:eth0", bytes: 1GB}
  - {src: "a-h4:eth0", dst: "b-h0:eth0", bytes: 1GB, start: 2ms}
