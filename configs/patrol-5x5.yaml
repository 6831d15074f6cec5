description: The best learned method for 5x5, in about 20 minutes
env: patrol-5x5-random
method:
  name: self-play
  steps: 85_000_000
  defender:
    network: {hidden: [128, 64]}
    entropy: [0.06, 0.02]
    averaging: 0.02
  attacker: {entropy: [0.08, 0.03]}
  exploiter: {episodes_per_batch: 512, minibatch: 1024, temperature: [0.1, 0.04]}
