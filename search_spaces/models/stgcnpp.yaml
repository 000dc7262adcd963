# ST-GCN++ (Duan, Wang, Chen and Lin, ACM MM 2022), as released in pyskl.
version: 1

block:
  basis: directed
  graphs: [learned]
  spatial: {type: graph_conv, project: before}
  temporal: lean_branches

layers:
  - {width: 64, residual: none}
  - {width: 64, repeat: 3}
  - {width: 128, stride: 2}
  - {width: 128, repeat: 2}
  - {width: 256, stride: 2}
  - {width: 256, repeat: 2}

presets:
  paper: # overrides of the paper preset's default recipe
    recipe: {frames: 100, sampling: segments, centre: first_frame, epochs: 80, drops: [], batch_size: 128}
    layouts:
      coco-17: {centre: [960, 540], scale: [960, 540], confidence: true} # pixels of a 1920 × 1080 image

compat:
  rehang: {ntu-25: [[21, 7], [23, 11]]} # the parent of each hand tip is the hand, not the thumb
  head_deviation: 0.01
  motion_weight: 0.5
  checkpoint:
    stem: backbone.data_bn
    head: cls_head.fc_cls
    layers.<i>.graphs.learned.graph: backbone.gcn.<i>.gcn.A
    layers.<i>.spatial.project.conv: {keys: backbone.gcn.<i>.gcn.conv, axes: [1, 0, 2]}
    layers.<i>.spatial.project.bn: backbone.gcn.<i>.gcn.bn
    layers.<i>.spatial.shortcut.conv: backbone.gcn.<i>.gcn.down.0
    layers.<i>.spatial.shortcut.bn: backbone.gcn.<i>.gcn.down.1
    layers.<i>.temporal.lean_branches.branches.enter.conv: "backbone.gcn.<i>.tcn.branches.{0,1,2,3,4}.0"
    layers.<i>.temporal.lean_branches.branches.enter.bn: "backbone.gcn.<i>.tcn.branches.{0,1,2,3,4}.1"
    layers.<i>.temporal.lean_branches.branches.convs.<k>: backbone.gcn.<i>.tcn.branches.<k>.3.conv
    layers.<i>.temporal.lean_branches.branches.pointwise: backbone.gcn.<i>.tcn.branches.5
    layers.<i>.temporal.lean_branches.bn: backbone.gcn.<i>.tcn.transform.0
    layers.<i>.temporal.lean_branches.mix.conv: backbone.gcn.<i>.tcn.transform.2
    layers.<i>.temporal.lean_branches.mix.bn: backbone.gcn.<i>.tcn.bn
    layers.<i>.residual: backbone.gcn.<i>.residual
