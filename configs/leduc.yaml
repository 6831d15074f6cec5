description: Leduc poker by self-play, in two minutes on one core (needs the openspiel extra)
env: openspiel:leduc_poker
method:
  name: self-play
  steps: 15_000_000
  defender:
    network: {hidden: [64, 64]}
    learning_rate: 2e-3
    entropy: [0.2, 0.06]
    trace: 1
  attacker:
    episodes_per_batch: 1024
    minibatch: 1024
    learning_rate: 2e-3
    entropy: [0.2, 0.06]
  exploiter: null
