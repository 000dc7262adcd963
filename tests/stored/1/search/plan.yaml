version: 1
stem:
  one_of: [shared, per_person]
  name: stem
block:
  basis: directed
  spatial: graph_conv
  graphs:
  - mix_of: [learned, chebyshev, spatial_graph]
  attention:
    any_of: [channel_attention]
    when: {stem: shared}
  temporal:
    type: temporal_conv
    kernel:
      one_of: [3, 5]
layers:
- width:
    range: [8, 16]
    step: 8
  repeat:
    range: [1, 2]
recipe:
  frames: 8
  epochs: 2
  batch_size: 12
  learning_rate:
    range: [0.001, 0.1]
    log: true
  precision: float32
search:
  evaluator: staged
  validation_share: 0.25
  limit: {}
  minimise: []
  start_from: []
  timeout: 300.0
  shared_trials: 4
  population: 2
  shared_epochs: 2.0
  warmup: 0.3
  mode: single_path
  validation_clips: 256
  replicas: null
  trained_trials: 4
  trained_population: 2
  trained_epochs: 2.0
  stop_early: true
  finalists: 2
  finalist_repeats: 2
  finalist_epochs: 2.0
