# From the repository's root: python train.py --config examples/ideas/crossq.yaml
env:
  id: Pendulum-v1
agent:
  update: examples.ideas.crossq:CrossQ
  critics: 2
  actor_delay: 3
  betas: [0.5, 0.999]
  actor_lr: 1.0e-3
  critic_lr: 1.0e-3
  batch_size: 256
  normalize_observations: false
model:
  actor: examples.ideas.crossq:Actor
  critic: examples.ideas.crossq:Critic
  actor_hidden: [256, 256]
  critic_hidden: [256, 256]
training:
  steps: 10_000
