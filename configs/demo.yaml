description: A 7x7 defender in about two minutes, by double oracle seeded with self-play
env: patrol-7x7-random
method:
  name: double-oracle
  self_play:
    steps: 18_000_000
    defender: {entropy: [0.04, 0.025], learning_rate: 1.5e-3, final_rate_share: 0.15}
    planner_episodes: 0
    hunts:
      rounds: 10
      steps: 300_000
      refiners: 4
      refining_steps: 200_000
      targets: 2
      learner: {episodes_per_batch: 96}
    snapshots: 6
    snapshot_span: 0.5
  rounds: 2
  response_steps: 250_000
  table_episodes: 500
evaluation:
  effort: quick
