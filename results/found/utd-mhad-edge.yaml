version: 1
inputs: [joint, bone, joint_motion]
layers:
- width: 32
  basis: renormalised
  graphs: [learned]
  spatial: graph_conv
  temporal: {type: temporal_conv, kernel: 5}
  residual: none
- width: 56
  stride: 2
  basis: renormalised
  graphs: [learned]
  spatial: graph_conv
  temporal: {type: temporal_conv, kernel: 5}
- width: 56
  basis: renormalised
  graphs: [learned]
  spatial: graph_conv
  temporal: {type: temporal_conv, kernel: 5}
recipe: {frames: 16}
