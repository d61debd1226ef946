# Pendulum-v1 with DDPG, solved in about half a second.
env:
  id: Pendulum-v1
agent:
  tau: 0.02
  actor_lr: 3e-3
  critic_lr: 3e-3
  batch_size: 64
  n_step: 3
  preactivation_penalty: 1e-2
training:
  steps: 3000
  warmup_steps: 500
evaluation:
  every_steps: 500
checkpoint:
  every_episodes: 5
