# ST-GCN (Yan, Xiong and Lin, AAAI 2018), as released.
version: 1
init: normal

block:
  basis: partitions
  graphs: [importance]
  spatial: {type: graph_conv, project: before, shortcut: false}
  temporal: {type: temporal_conv, dropout: 0.5}

layers:
  - {width: 64, residual: none, temporal: temporal_conv}
  - {width: 64, repeat: 3}
  - {width: 128, stride: 2}
  - {width: 128, repeat: 2}
  - {width: 256, stride: 2}
  - {width: 256, repeat: 2}

presets:
  paper: # overrides of the paper preset's default recipe
    recipe: {sampling: pad, centre: none, align: none, epochs: 80, drops: [0.125, 0.625], batch_size: 64,
             weight_decay: 1e-4}
    layouts:
      openpose-18: # Kinetics
        {centre: [0.5, 0.5], confidence: true, drift: true, epochs: 50, drops: [0.4, 0.6, 0.8], batch_size: 256}

compat:
  ignore: [A]
  checkpoint:
    stem: data_bn
    head: fcn
    layers.<i>.graphs.importance.mask: edge_importance.<i>
    layers.<i>.spatial.project.conv: {keys: st_gcn_networks.<i>.gcn.conv, axes: [1, 0, 2]}
    layers.<i>.spatial.project.bn: st_gcn_networks.<i>.tcn.0
    layers.<i>.temporal.temporal_conv.unit.conv: st_gcn_networks.<i>.tcn.2
    layers.<i>.temporal.temporal_conv.unit.bn: st_gcn_networks.<i>.tcn.3
    layers.<i>.residual.conv: st_gcn_networks.<i>.residual.0
    layers.<i>.residual.bn: st_gcn_networks.<i>.residual.1
