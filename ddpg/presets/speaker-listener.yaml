# A speaker tells a listener which landmark to reach: MATD3 with two policies. Needs the multiagent extra.
env:
  id: mpe2.simple_speaker_listener_v4
  kwargs: {continuous_actions: true}
agent:
  algorithm: td3
  gamma: 0.9
  tau: 0.01
  n_step: 2
  normalize_observations: false
noise:
  sigma: 0.3
training:
  steps: 50_000
  warmup_steps: 2000
  updates_per_step: 0.5
evaluation:
  every_steps: 5000
  episodes: 40
checkpoint:
  every_episodes: 200
