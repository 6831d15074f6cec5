description: The best learned method for 7x7, in about 11 minutes of one core
env: patrol-7x7-random
method:
  name: self-play
  steps: 120_000_000
  defender:
    learning_rate: 6e-4
    final_rate_share: 0.6
    entropy: [0.03, 0.02]
  attacker: {episodes_per_batch: 384, entropy: [0.05, 0.025]}
  wanderer: {episodes_per_batch: 256, entropy: [0.025, 0.018], entropy_credit: 1.5}
  planner_episodes: 0
  hunts:
    rounds: 44
    steps: 550_000
    refiners: 4
    refining_steps: 350_000
    targets: 6
    learner: {episodes_per_batch: 96, minibatch: 256}
  league_temperature: 0.1
  snapshots: 12
