version: 1
inputs: [joint, bone, joint_motion]
layers:
- width: 48
  basis: centripetal
  graphs: [learned]
  spatial: {type: graph_conv, project: before, shortcut: false}
  temporal: {type: temporal_conv, kernel: 5}
  residual: none
- width: 48
  basis: centripetal
  graphs: [learned]
  spatial: {type: graph_conv, project: before, shortcut: false}
  temporal: {type: temporal_conv, kernel: 5}
- width: 64
  stride: 2
  basis: centripetal
  graphs: [learned]
  spatial: {type: graph_conv, project: before, shortcut: false}
  temporal: {type: temporal_conv, kernel: 5}
- width: 64
  stride: 2
  basis: centripetal
  graphs: [learned]
  spatial: {type: graph_conv, project: before, shortcut: false}
  temporal: {type: temporal_conv, kernel: 5}
pool: max
recipe: {frames: 16, learning_rate: 0.005, mixup: 0.4, noise: 0.2}
