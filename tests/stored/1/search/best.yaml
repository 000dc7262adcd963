version: 1
stem: per_person
layers:
- width: 16
  basis: directed
  graphs: [learned]
  spatial: graph_conv
  temporal: {type: temporal_conv, kernel: 3}
recipe: {frames: 8, epochs: 2.0, batch_size: 12, learning_rate: 0.0616, precision: float32}
