# Three agents cover three landmarks: MATD3 with one shared policy. Needs the multiagent extra.
env:
  id: mpe2.simple_spread_v4
  kwargs: {continuous_actions: true}
agent:
  algorithm: td3
  gamma: 0.9
  tau: 0.01
  n_step: 2
  normalize_observations: false
model:
  actor_hidden: [64, 64]
  critic_hidden: [128, 128]
noise:
  sigma: 0.3
training:
  steps: 170_000
  warmup_steps: 5000
  updates_per_step: 0.5
evaluation:
  every_steps: 10_000
  episodes: 40
checkpoint:
  every_episodes: 200
