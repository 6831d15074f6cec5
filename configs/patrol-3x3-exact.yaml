description: The 3x3 game's equilibrium, by predictive CFR+ on its sequence form
env: patrol-3x3-random
method:
  name: exact
  gap: 0.001
