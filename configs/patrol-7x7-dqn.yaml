description: A DQN defender against the walk attacker on 7x7
env: patrol-7x7-random
method:
  name: best-response
  role: defender
  against: walk
  steps: 5_000_000
evaluation:
  effort: quick
