version: 1
layers:
- width: 32
  basis: directed
  graphs:
  - learned
  - {type: chebyshev, order: 1}
  spatial: graph_conv
  temporal: temporal_conv
  residual: none
- width: 32
  basis: directed
  graphs:
  - learned
  - {type: chebyshev, order: 1}
  spatial: graph_conv
  temporal: temporal_conv
- width: 64
  stride: 2
  basis: directed
  graphs: [learned, spatiotemporal_graph]
  spatial: graph_conv
  temporal: temporal_conv
- width: 64
  basis: directed
  graphs:
  - learned
  - {type: chebyshev, order: 1, weight: 0.7943147778696771}
  - {type: spatiotemporal_graph, weight: 0.20568522213032298}
  spatial: graph_conv
  temporal: temporal_conv
recipe: {frames: 16}
