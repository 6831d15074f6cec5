description: Self-play for a team in a park, in about 12 minutes of one core; give it your own with env=PARK/game.yaml
env: patrol-park
start_from: script:entries
method:
  name: self-play
  steps: 80_000_000
  defender:
    network: {kind: local, hidden: [64]}
    minibatch: 1024
    learning_rate: 1.5e-3
    entropy: [0.005, 0.003]  # twice this suits a park of a few hundred cells
    trace: 0.9
  attacker: {episodes_per_batch: 128, entropy: [0.02, 0.01], trace: 0.6}
  wanderer: null
  planner_episodes: 128
  league_temperature: 0.2
  snapshots: 4
  snapshot_span: 0.4
evaluation: {effort: quick}
