# HalfCheetah-v5 with deep, narrow networks. One critic is enough where no episode ends early. Needs the mujoco extra.
env:
  id: HalfCheetah-v5
agent:
  actor_delay: 2
  target_noise: 0.1
  gamma: 0.98
  tau: 0.02
  actor_lr: 3e-4
  preactivation_penalty: 0.01
model:
  actor_hidden: [64, 64, 64]
  critic_hidden: [96, 96, 96]
  activation: leaky_relu
noise:
  sigma: 0.15
replay:
  prioritized: true
training:
  steps: 700_000
  target_return: 8750
  warmup_steps: 25_000
evaluation:
  every_steps: 10_000
  episodes: 4
checkpoint:
  every_episodes: 50
