description: The best learned method for 5x5, in about 12 minutes of one core
env: patrol-5x5-random
method:
  name: self-play
  steps: 130_000_000
  defender: {learning_rate: 6e-4, final_rate_share: 0.6, entropy: [0.05, 0.035]}
  attacker: {episodes_per_batch: 384, final_rate_share: 0.7}
  wanderer: {episodes_per_batch: 384, entropy_credit: 1.2, final_rate_share: 0.7}
  planner_episodes: 0
  hunts:
    rounds: 60
    steps: 450_000
    refiners: 4
    targets: 6
    learner: {episodes_per_batch: 128, minibatch: 256}
  league_temperature: 0.3
  snapshots: 16
