# MaMuJoCo's HalfCheetah, with an agent for each leg: MATD3. Needs the robotics and multiagent extras.
env:
  id: gymnasium_robotics.mamujoco_v1
  kwargs: {scenario: HalfCheetah, agent_conf: 2x3}
agent:
  algorithm: td3
  tau: 0.01
model:
  critic_hidden: [128, 128]
noise:
  sigma: 0.2
training:
  steps: 70_000
  warmup_steps: 5000
  updates_per_step: 0.5
evaluation:
  every_steps: 10_000
  episodes: 3
checkpoint:
  every_episodes: 10
