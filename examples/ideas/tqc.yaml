# From the repository's root: python train.py --config examples/ideas/tqc.yaml
env:
  id: Pendulum-v1
agent:
  update: examples.ideas.tqc:TQC
  critics: 2
  actor_lr: 3.0e-4
  critic_lr: 3.0e-4
  batch_size: 256
  normalize_observations: false
model:
  actor: examples.ideas.sac:Actor
  critic: examples.ideas.tqc:Critic
  actor_hidden: [256, 256]
  critic_hidden: [256, 256]
training:
  steps: 10_000
