# DGNN (Shi, Zhang, Cheng and Lu, CVPR 2019), as in Ken Liu's unofficial implementation.
version: 1
stem: per_person
init: he

block:
  spatial: {type: joint_bone_update, frozen: 0.092, compat: {unmatched: true}}
  temporal: temporal_conv
  residual: temporal

layers:
  - {width: 64, residual: none}
  - {width: 64, repeat: 3}
  - {width: 128, stride: 2}
  - {width: 128, repeat: 2}
  - {width: 256, stride: 2}
  - {width: 256, repeat: 2}

presets:
  paper: # overrides of the paper preset's default recipe
    recipe: {epochs: 120, drops: [0.5, 0.75], batch_size: 32}

compat:
  rehang: {ntu-25: [[21, 7], [23, 11]]} # the parent of each hand tip is the hand, not the thumb
  checkpoint:
    stem: data_bn_v
    edge_stem: data_bn_e
    head: fc
    layers.<i>.spatial.incidence.matrices: "l<n>.dgn.{source,target}_M"
    layers.<i>.spatial.joints.conv: {keys: l<n>.dgn.H_v, axes: [0, 1, 2]}
    layers.<i>.spatial.joints.bn: l<n>.dgn.bn_v
    layers.<i>.spatial.edges.conv: {keys: l<n>.dgn.H_e, axes: [0, 1, 2]}
    layers.<i>.spatial.edges.bn: l<n>.dgn.bn_e
    layers.<i>.temporal.temporal_conv.unit: l<n>.tcn.tempconv
    layers.<i>.residual: l<n>.residual.tempconv
