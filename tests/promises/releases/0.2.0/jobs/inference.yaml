# Site a of two-sites.yaml reads ten prompts a second, and site b writes the answers.
name: inference
model: llama3-70b
inference:
  prefill: a-h[0-1]
  decode: b-h[0-1]
  prompt: 8192
  requests: 10
period: 1s
