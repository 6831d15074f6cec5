description: The best learned method for 3x3, in two minutes
env: patrol-3x3-random
method:
  name: self-play
  steps: 12_000_000
  defender:
    network: {hidden: [64, 64]}
    learning_rate: 2e-3
    entropy: [0.05, 0.003]
    magnet: 0.5
    averaging: 0.02
  attacker:
    episodes_per_batch: 1024
    minibatch: 1024
    learning_rate: 2e-3
    entropy: [0.05, 0.003]
    magnet: 0.5
    averaging: 0.02
  exploiter: null
  planner_episodes: 0
