# DG-STGCN (Duan, Wang, Chen and Lin, 2022), as released in pyskl.
version: 1

block:
  basis: random_basis
  graphs: [learned, {type: group_graph, compat: {first_gates_only: true}}]
  spatial: grouped_conv
  temporal: {type: lean_branches, mean_joint: true}

layers:
  - {width: 64, residual: none}
  - {width: 64, repeat: 3}
  - {width: 128, stride: 2}
  - {width: 128, repeat: 2}
  - {width: 256, stride: 2}
  - {width: 256, repeat: 2}

presets:
  paper: # overrides of the paper preset's default recipe
    recipe: {frames: 100, sampling: segments, centre: first_frame, align: none, rotation: 0.2, epochs: 150,
             drops: [], batch_size: 128}
    layouts:
      coco-17: {centre: [960, 540], scale: [960, 540], confidence: true} # pixels of a 1920 × 1080 image

compat:
  head_deviation: 0.01
  motion_weight: 0.5
  checkpoint:
    stem: backbone.data_bn
    head: cls_head.fc_cls
    layers.<i>.graphs.learned.graph: backbone.gcn.<i>.gcn.A
    layers.<i>.graphs.group_graph.embed: "backbone.gcn.<i>.gcn.conv{1,2}"
    layers.<i>.graphs.group_graph.gates: "backbone.gcn.<i>.gcn.{alpha,beta}"
    layers.<i>.spatial.enter.conv: backbone.gcn.<i>.gcn.pre.0
    layers.<i>.spatial.enter.bn: backbone.gcn.<i>.gcn.pre.1
    layers.<i>.spatial.project.conv: backbone.gcn.<i>.gcn.post
    layers.<i>.temporal.lean_branches.amounts: backbone.gcn.<i>.tcn.add_coeff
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
