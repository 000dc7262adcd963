# MS-G3D (Liu, Zhang, Chen, Wang and Ouyang, CVPR 2020), as released.
version: 1
stem: per_person

block:
  basis: exact_distance
  graphs: [fixed, {type: learned, start: zero}]
  spatial: {type: graph_conv, shortcut: false}
  temporal: {type: branches, kernel: 3, dilations: [1, 2, 3, 4], residual: true, depth: 2}
  parallel: [{type: g3d, window: 3}, {type: g3d, window: 5}]
  merge: {type: branches, kernel: 3, dilations: [1, 2, 3, 4], residual: true}
  residual: none

layers:
  - {width: 96}
  - {width: 192, stride: 2, widen: temporal}
  - {width: 384, stride: 2, widen: temporal}

presets:
  paper: # overrides of the paper preset's default recipe
    recipe: {epochs: 50, learning_rate: 0.05, drops: [0.6, 0.8], batch_size: 32}
    layouts:
      openpose-18: # Kinetics
        {sampling: pad, centre: [0.5, 0.5], scale: [1, -1], confidence: true, epochs: 65,
         learning_rate: 0.1, drops: [0.692, 0.846], batch_size: 128, weight_decay: 3e-4}

compat:
  checkpoint:
    stem: data_bn
    head: fc
    layers.<i>.graphs.learned.graph: {keys: sgcn<n>.0.A_res, axes: [0, 2, 1]}
    layers.<i>.spatial.project.conv: {keys: sgcn<n>.0.mlp.layers.0, axes: [0, 1, 2]}
    layers.<i>.spatial.project.bn: sgcn<n>.0.mlp.layers.1
    layers.<i>.temporal.branches.stages.<j>.branches.enter.conv: "sgcn<n>.<m>.branches.{0,1,2,3,4}.0"
    layers.<i>.temporal.branches.stages.<j>.branches.enter.bn: "sgcn<n>.<m>.branches.{0,1,2,3,4}.1"
    layers.<i>.temporal.branches.stages.<j>.branches.convs.<k>: sgcn<n>.<m>.branches.<k>.3.conv
    layers.<i>.temporal.branches.stages.<j>.branches.pointwise: sgcn<n>.<m>.branches.5.0
    layers.<i>.temporal.branches.stages.<j>.bn: "sgcn<n>.<m>.branches.{0.3.bn,1.3.bn,2.3.bn,3.3.bn,4.4,5.1}"
    layers.<i>.temporal.branches.stages.<j>.shortcut: sgcn<n>.<m>.residual
    layers.<i>.merge.branches.stages.0.branches.enter.conv: "tcn<n>.branches.{0,1,2,3,4}.0"
    layers.<i>.merge.branches.stages.0.branches.enter.bn: "tcn<n>.branches.{0,1,2,3,4}.1"
    layers.<i>.merge.branches.stages.0.branches.convs.<k>: tcn<n>.branches.<k>.3.conv
    layers.<i>.merge.branches.stages.0.branches.pointwise: tcn<n>.branches.5.0
    layers.<i>.merge.branches.stages.0.bn: "tcn<n>.branches.{0.3.bn,1.3.bn,2.3.bn,3.3.bn,4.4,5.1}"
    layers.<i>.parallel.g3d.offset: {keys: gcn3d<n>.gcn3d.0.gcn3d.1.A_res, axes: [0, 2, 1]}
    layers.<i>.parallel.g3d.project.conv: {keys: gcn3d<n>.gcn3d.0.gcn3d.1.mlp.layers.0, axes: [0, 1, 2]}
    layers.<i>.parallel.g3d.project.bn: gcn3d<n>.gcn3d.0.gcn3d.1.mlp.layers.1
    layers.<i>.parallel.g3d.collapse.conv: gcn3d<n>.gcn3d.0.out_conv
    layers.<i>.parallel.g3d.collapse.bn: gcn3d<n>.gcn3d.0.out_bn
    layers.<i>.parallel.g3d_2.offset: {keys: gcn3d<n>.gcn3d.1.gcn3d.1.A_res, axes: [0, 2, 1]}
    layers.<i>.parallel.g3d_2.project.conv: {keys: gcn3d<n>.gcn3d.1.gcn3d.1.mlp.layers.0, axes: [0, 1, 2]}
    layers.<i>.parallel.g3d_2.project.bn: gcn3d<n>.gcn3d.1.gcn3d.1.mlp.layers.1
    layers.<i>.parallel.g3d_2.collapse.conv: gcn3d<n>.gcn3d.1.out_conv
    layers.<i>.parallel.g3d_2.collapse.bn: gcn3d<n>.gcn3d.1.out_bn
