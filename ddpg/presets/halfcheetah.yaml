# HalfCheetah-v5 with DDPG: one critic is enough where an episode cannot end early. Needs the mujoco extra.
env:
  id: HalfCheetah-v5
agent:
  tau: 0.01
model:
  actor_hidden: [128, 128]
  critic_hidden: [128, 128]
noise:
  sigma: 0.15
training:
  steps: 520_000
  target_return: 8750
  warmup_steps: 10_000
evaluation:
  every_steps: 10_000
  episodes: 4
checkpoint:
  every_episodes: 50
