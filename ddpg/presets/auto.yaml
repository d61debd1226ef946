# One recipe for any task, which --env uses. What is `auto` here is chosen from a little random play.
env:
  frame_stack: auto
  history: auto
  max_episode_steps: auto
  observation_offset: auto
agent:
  critics: auto
  actor_delay: 2
  target_noise: 0.0
  gamma: auto
  tau: 0.02
  actor_lr: auto
  critic_lr: auto
  batch_size: auto
  n_step: auto
  robust_statistics: true
  normalize_rewards: true
  preactivation_penalty: auto
  relative_penalty: auto
  smoothness: auto
  imitation_updates: auto
  final_lr_share: 0.1
  lr_decay_steps: auto
model:
  actor_hidden: auto
  critic_hidden: auto
  value_knee: auto
  atoms: auto
  gain_limit: auto
noise:
  kind: auto
  sigma: auto
  range: auto
  final_sigma: auto
  decay_steps: auto
replay:
  size: auto
  recency: auto
  hindsight: auto
training:
  minutes: 10
  patience: auto
  warmup_steps: auto
  warmup_hold: auto
  warmup_changes: auto
  short_episode_steps: auto
  hold_steps: auto
  updates_per_step: auto
evaluation:
  every_steps: auto
  episodes: 20
  max_steps: auto
checkpoint:
  every_episodes: auto
