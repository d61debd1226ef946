# DDPG with the settings of Lillicrap et al. (2016), on HalfCheetah. Needs the mujoco extra.
env:
  id: HalfCheetah-v5
agent:
  algorithm: ddpg
  gamma: 0.99
  tau: 0.001
  actor_lr: 1e-4
  critic_lr: 1e-3
  weight_decay: 1e-2
  batch_size: 64
  normalize_observations: true  # in place of the paper's batch normalisation
  preactivation_penalty: 0
model:
  actor_hidden: [400, 300]
  critic_hidden: [400, 300]
  action_layer: 1
  layer_norm: false
noise:
  kind: ou
  theta: 0.15
  sigma: 0.2
training:
  steps: 2_500_000
  warmup_steps: 64              # the paper has none; this fills one batch
evaluation:
  every_steps: 10_000
  episodes: 10
checkpoint:
  every_episodes: 50
