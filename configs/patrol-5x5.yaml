description: The best learned method for 5x5, in 15 to 35 minutes of one core
env: patrol-5x5-random
method:
  name: self-play
  steps: 200_000_000
  symmetry: true
  defender:
    network: {hidden: [128, 64]}
    learning_rate: 4e-4
    final_rate_share: 0.15
    entropy: [0.05, 0.03]
  attacker: {minibatch: 384, clip: 0.5, entropy: [0.035, 0.02], entropy_credit: 1, final_rate_share: 0.7}
  wanderer: {minibatch: 384, clip: 0.5, entropy: [0.04, 0.03], entropy_credit: 1, final_rate_share: 0.7}
  lurker:
    network: {hidden: [64]}
    episodes_per_batch: 256
    minibatch: 384
    learning_rate: 4e-3
    final_rate_share: 0.7
    averaging: 0.02
    clip: 0.5
    trace: 0.88
    entropy: [0.035, 0.02]
    entropy_credit: 1
    patience: 0.3
  planner_episodes: 0
  hunts:
    rounds: 32
    hunters: 2
    steps: 1_400_000
    refiners: 2
    refining_steps: 400_000
    patience: 0.55
    targets: 2
    learner: {entropy: [0.04, 0.008]}
  league_temperature: 0.15
  snapshots: 16
  snapshot_span: 0.45
