description: The best learned method for 7x7, in about half an hour
env: patrol-7x7-random
method:
  name: self-play
  steps: 140_000_000
  defender:
    network: {hidden: [128, 64]}
    entropy: [0.04, 0.012]
    averaging: 0.02
  attacker: {entropy: [0.06, 0.025]}
  exploiter: {episodes_per_batch: 384, minibatch: 1024, temperature: [0.1, 0.04]}
