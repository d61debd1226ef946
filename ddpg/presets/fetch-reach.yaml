# A robot arm reaches a point, from a sparse reward, with hindsight. Needs the robotics extra.
env:
  id: FetchReach-v4
agent:
  gamma: 0.95
  tau: 0.02
  preactivation_penalty: 0.1
replay:
  hindsight: future
noise:
  sigma: 0.3
training:
  steps: 6000
evaluation:
  every_steps: 2000
  episodes: 20
checkpoint:
  every_episodes: 10
