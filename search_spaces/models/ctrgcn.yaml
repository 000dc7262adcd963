# CTR-GCN (Chen, Zhang, Yuan, Li, Deng and Hu, ICCV 2021), as released.
version: 1
stem: per_person
init: he

block:
  basis: {type: directed, compat: {transposed: true}}
  graphs: [learned, channel_refinement]
  spatial: {type: graph_conv, project: before, quiet_start: true}
  temporal: branches

layers:
  - {width: 64, residual: none}
  - {width: 64, repeat: 3}
  - {width: 128, stride: 2}
  - {width: 128, repeat: 2}
  - {width: 256, stride: 2}
  - {width: 256, repeat: 2}

presets:
  paper: # overrides of the paper preset's default recipe
    recipe: {frames: 64, sampling: resize, centre: first_frame, align: none, crop: 0.5, rotation: 0.3,
             epochs: 65, warmup: 0.077, drops: [0.538, 0.846], batch_size: 64, weight_decay: 4e-4}
    layouts:
      ucla-20: # NW-UCLA: 65 epochs, each of five passes over the data
        {frames: 52, sampling: nearest, scale: box, crop: 1, rotation: [1.047, 1.047, 0], epochs: 325,
         drops: [0.769], batch_size: 16, weight_decay: 1e-4}

compat:
  checkpoint:
    stem: data_bn
    head: fc
    layers.<i>.graphs.learned.graph: {keys: l<n>.gcn1.PA, axes: [0, 2, 1]}
    layers.<i>.graphs.channel_refinement.embed: "l<n>.gcn1.convs.{0.conv1,1.conv1,2.conv1,0.conv2,1.conv2,2.conv2}"
    layers.<i>.graphs.channel_refinement.lift: "l<n>.gcn1.convs.{0,1,2}.conv4"
    layers.<i>.graphs.channel_refinement.gate: l<n>.gcn1.alpha
    layers.<i>.spatial.project.conv: {keys: "l<n>.gcn1.convs.{0,1,2}.conv3", axes: [1, 0, 2]}
    layers.<i>.spatial.project.bn: l<n>.gcn1.bn
    layers.<i>.spatial.shortcut.conv: l<n>.gcn1.down.0
    layers.<i>.spatial.shortcut.bn: l<n>.gcn1.down.1
    layers.<i>.temporal.branches.stages.0.branches.enter.conv: "l<n>.tcn1.branches.{0,1,2}.0"
    layers.<i>.temporal.branches.stages.0.branches.enter.bn: "l<n>.tcn1.branches.{0,1,2}.1"
    layers.<i>.temporal.branches.stages.0.branches.convs.<k>: l<n>.tcn1.branches.<k>.3.conv
    layers.<i>.temporal.branches.stages.0.branches.pointwise: l<n>.tcn1.branches.3.0
    layers.<i>.temporal.branches.stages.0.bn: "l<n>.tcn1.branches.{0.3.bn,1.3.bn,2.4,3.1}"
    layers.<i>.residual: l<n>.residual
