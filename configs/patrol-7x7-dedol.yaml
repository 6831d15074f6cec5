description: The published method (DeDOL) on 7x7, with shorter responses; our baseline
env: patrol-7x7-random
method:
  name: double-oracle
  local_rounds: 1
  rounds: 4
  learner:
    name: dqn-replay
  response_steps: 600_000
  warm_start: false
