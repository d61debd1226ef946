# The water tank of tank.py; docs/evidence.md compares its policy with the PI controller.
base: auto
env:
  id: examples.tank:Tank
  action_low: 0
  action_high: 0.01           # m3/s
  randomize: {area: [0.3, 0.8]}
agent:
  smoothness: 1
training:
  teacher: examples.tank:PI
