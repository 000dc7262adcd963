version: 2
stem: per_person
layers:
- width: 16
  basis: directed
  graphs: [learned]
  spatial: graph_conv
  temporal: {type: temporal_conv, kernel: 3}
recipe:
  frames: 8
  sampling: stretch
  fill: true
  centre: first_frame
  align: none
  scale: bones
  confidence: false
  epochs: 2.0
  refits: []
  batch_size: 12
  optimiser: adamw
  learning_rate: 0.0616
  warmup: 0.1
  drops: []
  weight_decay: 0.05
  label_smoothing: 0.1
  mixup: 0.0
  crop: 0.8
  hold: 1.0
  tempo: 1.0
  rotation: [0.4, 0.6, 0.3]
  stretch: 0.2
  proportions: 0.2
  noise: 0.0
  mirror: false
  drift: false
  taper: 0.25
  precision: float32
