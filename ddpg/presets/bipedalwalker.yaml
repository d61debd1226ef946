# BipedalWalker-v3 with a single critic, prioritised replay and fading noise. Needs the box2d extra.
env:
  id: BipedalWalker-v3
agent:
  actor_delay: 2
  target_noise: 0.1
  gamma: 0.98
  tau: 0.01
  n_step: 5
model:
  critic_hidden: [128, 128]
noise:
  sigma: 0.4
  final_sigma: 0.1
  decay_steps: 150_000
replay:
  prioritized: true
training:
  steps: 560_000
  target_return: 302
  warmup_steps: 10_000
  updates_per_step: 0.5
evaluation:
  every_steps: 20_000
  episodes: 15
checkpoint:
  every_episodes: 50
