description: A 7x7 defender in about three minutes, by double oracle seeded with self-play
env: patrol-7x7-random
method:
  name: double-oracle
  self_play:
    steps: 3_200_000
    defender: {entropy: [0.06, 0.03], learning_rate: 2.0e-3}
    snapshots: 2
    snapshot_span: 0.2
  rounds: 2
  response_steps: 250_000
  table_episodes: 600
evaluation:
  effort: quick
