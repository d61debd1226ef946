# Pendulum-v1 with DDPG, solved in about a second.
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
  steps: 5000
  warmup_steps: 500
