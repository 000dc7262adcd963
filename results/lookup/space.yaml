# 256 small networks: two layers, each with one of four graphs and one of four temporal operators.
version: 1
block:
  basis: directed
  graphs:
    - one_of: [{type: chebyshev, order: 2}, fixed, learned, spatial_graph]
  spatial: graph_conv
  temporal:
    one_of: [{type: temporal_conv, kernel: 1}, {type: temporal_conv, kernel: 3}, temporal_conv, branches]
layers:
  - {width: 24, stride: 2, residual: none}
  - {width: 48}
search: {validation_share: 0.5, trained_epochs: 60}
