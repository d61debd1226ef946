# From the repository's root: python train.py --config examples/ideas/td7.yaml
env:
  id: Pendulum-v1
agent:
  update: examples.ideas.td7:TD7
  algorithm: td3
  actor_lr: 3.0e-4
  critic_lr: 3.0e-4
  batch_size: 256
  normalize_observations: false
model:
  actor: examples.ideas.td7:Actor
  critic: examples.ideas.td7:Critic
  actor_hidden: [256, 256] # the first width is also the embeddings'
  critic_hidden: [256, 256] # the same, since both hold the encoder
replay:
  prioritized: true
training:
  steps: 15_000
