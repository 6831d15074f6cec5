description: Leduc poker by self-play (needs the openspiel extra)
env: openspiel:leduc_poker
method:
  name: self-play
  steps: 20_000_000
  defender: {entropy: [0.08, 0.02], magnet: 0.2, learning_rate: 2.0e-3, network: {hidden: [64, 64]}}
  attacker: {entropy: [0.08, 0.02], magnet: 0.2, learning_rate: 2.0e-3, episodes_per_batch: 1024, minibatch: 1024}
  exploiter: null
