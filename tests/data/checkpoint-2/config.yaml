description: ''
seed: 0
minutes: null
threads: null
device: auto
checkpoint_seconds: 30.0
env:
  game: patrol
  description: Patrol with footprints on a 3x3 map with random animal density
  density:
  - [0.28, 0.30696, 0.28]
  - [0.743287, 0.35556, 0.400968]
  - [0.28, 0.646095, 0.28]
  post:
  - [1, 1]
  entries:
  - [0, 0]
  - [0, 2]
  - [2, 0]
  - [2, 2]
  closed: []
  return_to_post: false
  attacker_chooses_entry: false
  horizon: 4
  snares: 3
  trigger_scale: 0.2
  rewards: {snare_removed: 2.0, animal_lost: -2.0, arrest: 8.0}
method:
  name: self-play
  steps: 600
  runs: 1
  defender:
    network:
      kind: sparse
      hidden: [4]
      duelling: false
    episodes_per_batch: 16
    minibatch: 1024
    learning_rate: 0.0008
    final_rate_share: 0.5
    name: ppo
    entropy: [0.05, 0.03]
    entropy_credit: 0.0
    patience: 0.0
    magnet: 0.0
    averaging: 0.02
    clip: 0.2
    trace: 0.8
    epochs: 1
  attacker:
    network:
      kind: sparse
      hidden: [4]
      duelling: false
    episodes_per_batch: 16
    minibatch: 512
    learning_rate: 0.004
    final_rate_share: 0.5
    name: ppo
    entropy: [0.08, 0.04]
    entropy_credit: 0.0
    patience: 0.0
    magnet: 0.0
    averaging: 0.02
    clip: 0.2
    trace: 0.85
    epochs: 1
  wanderer: null
  lurker: null
  exploiter: null
  hunts: null
  league_temperature: 0.2
  planner_episodes: 0
  snapshots: 2
  snapshot_span: 0.6
evaluation:
  effort: quick
  exact: false
  episodes: null
  attackers: []
start_from: null
