# TD3 as Fujimoto, van Hoof and Meger (2018) ran it on HalfCheetah. Needs the mujoco extra.
env:
  id: HalfCheetah-v5
agent:
  algorithm: td3
  gamma: 0.99
  tau: 0.005
  actor_lr: 1e-3
  critic_lr: 1e-3
  batch_size: 100
  normalize_observations: false
  preactivation_penalty: 0
model:
  actor_hidden: [400, 300]
  critic_hidden: [400, 300]
  layer_norm: false
noise:
  sigma: 0.1
training:
  steps: 1_000_000
  warmup_steps: 10_000        # on HalfCheetah and Ant; 1,000 on the paper's other tasks
evaluation:
  every_steps: 5000
  episodes: 10
checkpoint:
  every_episodes: 50
