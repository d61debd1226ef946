# Ant-v5 with a single critic, which is quicker than two to stop standing still. Needs the mujoco extra.
env:
  id: Ant-v5
  kwargs: {include_cfrc_ext_in_observation: false}  # 27 inputs without the contact forces; the reward is the same
agent:
  actor_delay: 2
  target_noise: 0.2
  gamma: 0.98
  tau: 0.01
  actor_lr: 3e-4
  critic_lr: 5e-4
  n_step: 3
model:
  actor_hidden: [128, 128]
  critic_hidden: [128, 128]
noise:
  sigma: 0.2
training:
  steps: 600_000
  target_return: 3400
  warmup_steps: 10_000
  updates_per_step: 0.5
evaluation:
  every_steps: 20_000
  episodes: 10
checkpoint:
  every_episodes: 50
