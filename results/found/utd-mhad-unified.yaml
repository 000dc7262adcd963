version: 2
inputs: [joint, bone, joint_motion]
layers:
- width: 48
  basis: directed
  graphs: [learned, spatial_graph]
  spatial: graph_conv
  attention: [channel_attention]
  temporal: {type: temporal_conv, kernel: 5}
  parallel:
  - {type: g3d, window: 3}
  - {type: g3d, window: 5}
  residual: none
- width: 48
  basis: directed
  graphs: [fixed, spatial_graph]
  spatial: graph_conv
  temporal: {type: temporal_conv, kernel: 5}
  parallel:
  - {type: g3d, window: 3}
- width: 64
  stride: 2
  basis: directed
  graphs: [learned, spatial_graph]
  spatial: graph_conv
  temporal: branches
- width: 64
  stride: 2
  basis: directed
  graphs: [learned, spatial_graph, gated_graph]
  spatial: graph_conv
  temporal: {type: temporal_conv, kernel: 5}
  parallel:
  - {type: g3d, window: 3}
  - {type: g3d, window: 3, dilation: 2}
pool: max
recipe: {frames: 16, learning_rate: 0.01, mixup: 0.4, noise: 0.2, mirror: false, taper: 0.25}
