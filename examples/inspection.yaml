description: Self-play for a small game of your own; name the game with env=MODULE:FUNCTION
method:
  name: self-play
  steps: 300_000
  defender:
    network: {hidden: [32]}
    minibatch: 128
    learning_rate: 3e-3
    final_rate_share: 0.1
    entropy: [0.2, 0.01]
    magnet: 0.3
  attacker:
    network: {hidden: [32]}
    episodes_per_batch: 128
    minibatch: 128
    entropy: [0.2, 0.02]
    magnet: 0.3
  wanderer: null
  snapshots: 4
  snapshot_span: 0.3
evaluation: {effort: quick}
