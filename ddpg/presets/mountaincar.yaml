# MountainCarContinuous-v0 with DDPG, solved in seconds. Slowly drifting noise finds the flag.
env:
  id: MountainCarContinuous-v0
agent:
  tau: 0.01
  batch_size: 64
  n_step: 5
noise:
  kind: ou
  theta: 0.05
  sigma: 0.16
training:
  steps: 100_000
  target_return: 93
  warmup_steps: 10_000
evaluation:
  every_steps: 2500
checkpoint:
  every_episodes: 10
