description: The best learned method for 3x3, in two minutes
env: patrol-3x3-random
method:
  name: self-play
  defender: {entropy: [0.05, 0.005], magnet: 0.5}
  attacker: {entropy: [0.05, 0.005], magnet: 0.5}
