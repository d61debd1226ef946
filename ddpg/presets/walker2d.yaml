# Walker2d-v5 with TD3 and three-step returns. Needs the mujoco extra.
env:
  id: Walker2d-v5
agent:
  algorithm: td3
  tau: 0.01
  n_step: 3
  preactivation_penalty: 1e-2
model:
  critic_hidden: [128, 128]
noise:
  sigma: 0.2
training:
  steps: 660_000
  target_return: 4000
  warmup_steps: 10_000
  updates_per_step: 0.5
evaluation:
  every_steps: 20_000
  episodes: 8
checkpoint:
  every_episodes: 200
