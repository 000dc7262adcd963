# Every built-in module in one space. At `--preset paper` the ten published models are points of it;
# the other presets keep their modules in a smaller network. A search starts from the `default` values.
version: 2

inputs:
  name: inputs
  one_of:
    - [joint, bone, joint_motion]
    - [joint]
    - [joint, bone]
    - [joint, joint_motion]
    - [joint, bone, joint_motion, bone_motion]
  default: [joint, bone, joint_motion]

pool: {one_of: [max, mean], default: max, name: pool}

block:
  spatial:
    name: spatial
    one_of:
      - graph_conv
      - {type: graph_conv, quiet_start: true}
      - {type: graph_conv, shortcut: false}
      - {type: graph_conv, project: before}
      - {type: graph_conv, project: before, quiet_start: true}
      - {type: graph_conv, project: before, shortcut: false}
      - grouped_conv
      - {type: joint_bone_update, frozen: 0.092}
    default: graph_conv
  basis:
    when: &uses_graphs {spatial: [graph_conv, grouped_conv]}
    name: basis
    one_of:
      - directed
      - renormalised
      - {type: partitions, by: uniform}
      - {type: partitions, by: distance}
      - partitions
      - {type: partitions, radius: 4}
      - centripetal
      - transition_powers
      - exact_distance
      - random_basis
    default: directed
  graphs:
    when: *uses_graphs
    any_of:
      - fixed
      - importance
      - learned
      - {type: learned, frozen: 0.12}
      - {type: learned, start: zero}
      - {type: chebyshev, order: 1}
      - {type: chebyshev, order: 2}
      - {type: chebyshev, order: 3}
      - {type: chebyshev, order: 4}
      - {type: chebyshev, order: 4, normalised: true}
      - spatial_graph
      - temporal_graph
      - spatiotemporal_graph
      - gated_graph
      - one_of: [channel_refinement, {type: channel_refinement, correlation: mlp}, group_graph]
    default: [learned, spatial_graph]
  attention:
    any_of: [joint_attention, frame_attention, channel_attention]
    default: []
  temporal:
    one_of:
      - temporal_conv
      - {type: temporal_conv, dropout: 0.5}
      - &short {type: temporal_conv, kernel: 5}
      - branches
      - {type: branches, kernel: 3, dilations: [1, 2, 3, 4], residual: true, depth: 2}
      - lean_branches
      - {type: lean_branches, mean_joint: true}
    default: *short
  parallel:
    any_of: [{type: g3d, window: 3}, {type: g3d, window: 5}, {type: g3d, window: 3, dilation: 2}]
    default: []

presets:
  quick:
    layers:
      - {width: {one_of: [16, 24], name: width1}, residual: none}
      - {width: {one_of: [32, 24], name: width2}, stride: 2}
      - {width: {one_of: [32, 24], name: width2}, repeat: {range: [0, 1], default: 1, name: depth2}}
  standard:
    layers:
      - width: &w1 {range: [32, 64], step: 16, default: 48, name: width1}
        stride: {one_of: [1, 2], default: 1, name: stride1}
        residual: none
      - {width: *w1, repeat: {range: [0, 2], default: 1, name: depth1}}
      - {width: &w2 {range: [64, 128], step: 32, default: 64, name: width2}, stride: 2}
      - width: *w2
        stride: {one_of: [2, 1], default: 2, name: stride3}
      - {width: *w2, repeat: {range: [0, 1], default: 0, name: depth2}}
    # Augmentation strength is not searched, since short trials always favour weaker augmentation.
    recipe:
      frames: {one_of: [16, 24, 32], default: 16, name: frames}
      learning_rate: {one_of: [0.01, 0.005, 0.02], default: 0.01, name: learning_rate}
      noise: 0.2
      mixup: 0.4
      taper: 0.25
      mirror: {one_of: [false, true], name: mirror} # disabled if two classes are mirror images
    search: {finalists: 3, finalist_repeats: 3, limit: {flops_per_person: 245M}}
  paper:
    stem: {one_of: [shared, per_person]}
    init: {one_of: [uniform, he, normal]}
    links: {one_of: [null, action_links]}
    auxiliary: {one_of: [null, future_pose]}
    block:
      merge: {one_of: [null, {type: branches, kernel: 3, dilations: [1, 2, 3, 4], residual: true}]}
      residual: {one_of: [pointwise, temporal, none]}
      widen: {one_of: [spatial, temporal]}
    layers:
      - {width: &p1 {one_of: [64, 96], name: width1}, residual: none, widen: spatial}
      - {width: *p1, repeat: {range: [0, 3], default: 3}}
      - {width: &p2 {one_of: [128, 192], name: width2}, stride: {one_of: [2, 1]}}
      - {width: *p2, repeat: {range: [0, 2], default: 2}}
      - {width: &p3 {one_of: [256, 384], name: width3}, stride: {one_of: [2, 1]}}
      - {width: *p3, repeat: {range: [0, 2], default: 2}}
    recipe:
      frames: {one_of: [64, 100, 300]}
      sampling: stretch
      weight_decay: {range: [1e-4, 1e-3], log: true, default: 5e-4}
