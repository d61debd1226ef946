# Hopper-v5 with DDPG, a delayed actor and five-step returns. Needs the mujoco extra.
env:
  id: Hopper-v5
agent:
  actor_delay: 2
  tau: 0.01
  n_step: 5
  preactivation_penalty: 1e-2
model:
  critic_hidden: [128, 128]
noise:
  sigma: 0.2
training:
  steps: 700_000
  target_return: 3200
  warmup_steps: 5000
  updates_per_step: 0.5
evaluation:
  every_steps: 10_000
  episodes: 8
checkpoint:
  every_episodes: 200
