# Two jobs that each need a whole wavelength for 0.7 s in every 1.5 s.
name: first
period: 1.5s
flows:
  - {src: "a-h0:eth0", dst: "b-h0:eth0", bytes: 35GB}
---
name: second
period: 1.5s
flows:
  - {src: "a-h1:eth0", dst: "b-h1:eth0", bytes: 35GB}
