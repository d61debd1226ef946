# A ball finds its goal in a U-shaped maze, from a sparse reward, with hindsight. Needs the robotics extra.
env:
  id: PointMaze_UMaze-v3
agent:
  algorithm: td3
  gamma: 0.98
  tau: 0.02
  n_step: 5
  preactivation_penalty: 1e-2
replay:
  hindsight: future
noise:
  kind: pink
  sigma: 0.5
training:
  steps: 80_000
  warmup_steps: 10_000
  updates_per_step: 0.5
evaluation:
  every_steps: 10_000
  episodes: 20
checkpoint:
  every_episodes: 10
