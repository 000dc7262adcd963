version: 2
inputs: [joint, bone, joint_motion]
layers:
- width: 48
  basis: centripetal
  graphs: [learned, spatial_graph]
  spatial: graph_conv
  temporal: {type: temporal_conv, kernel: 5}
  residual: none
- width: 48
  basis: centripetal
  graphs: [learned, spatial_graph]
  spatial: graph_conv
  attention: [frame_attention]
  temporal: {type: temporal_conv, kernel: 5}
- width: 48
  basis: centripetal
  graphs: [learned, spatial_graph]
  spatial: graph_conv
  attention: [joint_attention]
  temporal: {type: temporal_conv, kernel: 5}
- width: 64
  stride: 2
  basis: centripetal
  graphs: [fixed, learned, spatial_graph]
  spatial: graph_conv
  temporal: {type: temporal_conv, kernel: 5}
- width: 64
  stride: 2
  basis: centripetal
  graphs: [importance, learned, gated_graph]
  spatial: graph_conv
  attention: [frame_attention]
  temporal: {type: temporal_conv, kernel: 5}
  parallel:
  - {type: g3d, window: 3}
pool: max
recipe: {frames: 16, learning_rate: 0.005, mixup: 0.4, noise: 0.2, mirror: false, taper: 0.25}
