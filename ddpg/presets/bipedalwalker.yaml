# BipedalWalker-v3 with TD3, prioritised replay and fading noise. Needs the box2d extra.
env:
  id: BipedalWalker-v3
agent:
  algorithm: td3
  target_noise: 0.1
  gamma: 0.99
  tau: 0.02
  n_step: 8
model:
  actor_hidden: [64, 64, 64]
  critic_hidden: [96, 96, 96]
  activation: leaky_relu
noise:
  sigma: 0.35
  final_sigma: 0.1
  decay_steps: 150_000
replay:
  prioritized: true
training:
  steps: 560_000
  target_return: 298
  warmup_steps: 10_000
  updates_per_step: 0.5
evaluation:
  every_steps: 20_000
  episodes: 12
checkpoint:
  every_episodes: 50
