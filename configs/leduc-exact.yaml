description: Leduc poker's equilibrium, by predictive CFR+ (needs the openspiel extra)
env: openspiel:leduc_poker
method:
  name: exact
  gap: 0.001
