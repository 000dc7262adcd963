# Each layer takes the skeleton's own graph, and may add one more.
block:
  basis: directed
  graphs:
    - fixed
    - one_of: [{type: chebyshev, order: 1}, {type: chebyshev, order: 2}, mirror_graph]
  spatial: graph_conv
  temporal: {type: temporal_conv, kernel: 3}
layers:
  - {width: 16, residual: none}
  - {width: 16}
