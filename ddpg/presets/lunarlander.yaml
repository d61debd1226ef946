# LunarLanderContinuous-v3 with TD3 and prioritised replay. Needs the box2d extra.
env:
  id: LunarLanderContinuous-v3
agent:
  algorithm: td3
  gamma: 0.995
  tau: 0.02
  n_step: 8
noise:
  sigma: 0.3
replay:
  prioritized: true
training:
  steps: 280_000
  target_return: 250
  warmup_steps: 5000
evaluation:
  every_steps: 10_000
  episodes: 20
checkpoint:
  every_episodes: 50
