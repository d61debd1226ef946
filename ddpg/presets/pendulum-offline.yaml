# Pendulum-v1 from recorded data alone, with TD3+BC. Name the data: --set data.input=PATH
env:
  id: Pendulum-v1             # only for evaluation
data:
  input: recordings/pendulum-v0
agent:
  algorithm: td3
  bc_weight: 0.15
  gamma: 0.98
  batch_size: 256
training:
  steps: 12_000
evaluation:
  every_steps: 2000
