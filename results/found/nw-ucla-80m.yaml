version: 2
inputs: [joint, bone, joint_motion]
layers:
- width: 48
  basis: {type: partitions, by: uniform}
  graphs: [learned, spatial_graph]
  spatial: {type: graph_conv, project: before}
  attention: [joint_attention]
  temporal: {type: temporal_conv, kernel: 5}
  parallel:
  - {type: g3d, window: 3}
  residual: none
- width: 48
  basis: {type: partitions, by: uniform}
  graphs: [fixed, learned, spatial_graph]
  spatial: {type: graph_conv, project: before}
  attention: [joint_attention]
  temporal: {type: temporal_conv, kernel: 5}
- width: 64
  stride: 2
  basis: {type: partitions, by: uniform}
  graphs: [learned, spatial_graph, gated_graph]
  spatial: {type: graph_conv, project: before}
  temporal: {type: temporal_conv, kernel: 5}
- width: 64
  stride: 2
  basis: {type: partitions, by: uniform}
  graphs: [importance, learned, spatial_graph]
  spatial: {type: graph_conv, project: before}
  temporal: {type: temporal_conv, kernel: 5}
  parallel:
  - {type: g3d, window: 3, dilation: 2}
pool: max
recipe: {frames: 16, learning_rate: 0.01, mixup: 0.4, noise: 0.2, mirror: false, taper: 0.25}
