description: The best learned method for 3x3, in under two minutes on 2 cores
env: patrol-3x3-random
method:
  name: self-play
  steps: 60_000_000
  runs: 2
  defender:
    learning_rate: 8e-4
    final_rate_share: 0.1
    entropy: [0.02, 0.001]
    magnet: 0.2
    averaging: 0.002
  attacker:
    network: {hidden: [128]}
    episodes_per_batch: 2048
    minibatch: 1024
    learning_rate: 2e-3
    final_rate_share: 0.1
    entropy: [0.03, 0.004]
    magnet: 0.08
    averaging: 0.002
    trace: 0.9
  wanderer: null
  planner_episodes: 0
  snapshots: 4
  snapshot_span: 0.3
