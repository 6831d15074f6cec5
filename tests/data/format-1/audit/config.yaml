description: A learner of inspection plans, for the audit command to carry on
seed: 0
minutes: null
threads: null
device: auto
checkpoint_seconds: 30.0
env:
  description: An auditor shares a budget of inspections between two types of access
  information: imperfect
  horizon: 50
  adaptivity: null
  game: budgeted-audit
  budget: 3000.0
  types:
    celebrity:
      accesses: 30
      cost: 100.0
      inside_loss: 500.0
      outside_loss: 1000.0
      violations: [0, 6, 12]
      lot: 1
    ordinary:
      accesses: 70
      cost: 100.0
      inside_loss: 250.0
      outside_loss: 500.0
      violations: [0, 5, 10]
      lot: 1
method:
  name: regret
  learner: {name: budgeted, rate: 0.5, forgetting: 0.02}
  against: []
  rounds: 10
  seeds: 2
  k: 1
  expert_memory: null
evaluation:
  effort: standard
  exact: true
  episodes: null
  attackers: []
start_from: null
