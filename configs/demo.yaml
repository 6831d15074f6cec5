description: A 7x7 defender in three minutes, by double oracle seeded with self-play
env: patrol-7x7-random
method:
  name: double-oracle
  self_play:
    steps: 10_000_000
  rounds: 3
  response_steps: 1_000_000
evaluation:
  effort: quick
