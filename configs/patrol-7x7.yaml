description: The best learned method for 7x7, in 15 to 35 minutes of one core
env: patrol-7x7-random
method:
  name: self-play
  steps: 130_000_000
  symmetry: true
  defender:
    network: {hidden: [128, 64]}
    learning_rate: 3.5e-4
    final_rate_share: 0.15
    entropy: [0.03, 0.02]
  attacker: {episodes_per_batch: 192, minibatch: 384, clip: 0.5, trace: 0.9, entropy: [0.05, 0.025]}
  wanderer: {episodes_per_batch: 192, minibatch: 384, clip: 0.5, trace: 0.93, learning_rate: 3e-3, entropy: [0.035, 0.02], entropy_credit: 1, patience: 0.15}
  lurker:
    network: {hidden: [64]}
    episodes_per_batch: 160
    minibatch: 384
    learning_rate: 3e-3
    final_rate_share: 0.6
    averaging: 0.02
    clip: 0.5
    trace: 0.93
    entropy: [0.028, 0.016]
    entropy_credit: 1
    patience: 0.32
  planner_episodes: 0
  hunts:
    rounds: 20
    hunters: 2
    steps: 1_600_000
    refiners: 2
    refining_steps: 900_000
    patience: 0.45
    targets: 2
    learner: {episodes_per_batch: 64, learning_rate: 3e-3, entropy: [0.042, 0.01], trace: 0.92}
  league_temperature: 0.2
  snapshots: 16
  snapshot_span: 0.45
