description: Leduc poker by self-play (needs the openspiel extra)
env: openspiel:leduc_poker
method:
  name: self-play
  steps: 10_000_000
