# Small, fast networks, for use with --limit and --minimise. Every candidate is trained from scratch.
version: 1

inputs: {one_of: [[joint], [joint, joint_motion], [joint, bone, joint_motion]], name: inputs}

block:
  basis: {one_of: [directed, renormalised], name: basis, default: directed}
  graphs: [learned]
  spatial: graph_conv
  temporal: {type: temporal_conv, kernel: {one_of: [5, 3, 9], name: kernel, default: 5}}

layers:
  - {width: &narrow {range: [16, 48], step: 8, default: 24, name: width1}, residual: none, stride: {one_of: [2, 1]}}
  - {width: *narrow, repeat: {range: [0, 1], default: 0}}
  - {width: &wide {range: [24, 80], step: 8, default: 48, name: width2}, stride: 2}
  - {width: *wide, repeat: {range: [0, 2], default: 1}, stride: {one_of: [1, 2]}}

recipe:
  frames: {one_of: [16, 12, 24, 32], default: 16}

search: {evaluator: trained}
