# Pendulum-v1 without its angular velocity, which an LSTM has to work out.
env:
  id: Pendulum-v1
  wrappers:
    - {name: "ddpg.envs.wrappers:KeepObservations", kwargs: {indices: [0, 1]}}
agent:
  algorithm: td3
  gamma: 0.98
  tau: 0.02
  actor_lr: 3e-3
  critic_lr: 3e-3
  batch_size: 24
  n_step: 3
  preactivation_penalty: 1e-2
model:
  memory: lstm
replay:
  sequence_steps: 12
  burn_in_steps: 4
noise:
  sigma: 0.2
training:
  steps: 9000
  updates_per_step: 0.5
