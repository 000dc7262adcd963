# 2s-AGCN (Shi, Zhang, Cheng and Lu, CVPR 2019), as released.
version: 1
stem: per_person
init: he

block:
  basis: directed
  graphs: [fixed, {type: learned, start: zero}, spatial_graph]
  spatial: {type: graph_conv, quiet_start: true, compat: {bias_per_subset: true}}
  temporal: temporal_conv

layers:
  - {width: 64, residual: none}
  - {width: 64, repeat: 3}
  - {width: 128, stride: 2}
  - {width: 128, repeat: 2}
  - {width: 256, stride: 2}
  - {width: 256, repeat: 2}

presets:
  paper: # overrides of the paper preset's default recipe
    recipe: {epochs: 50, drops: [0.6, 0.8], batch_size: 64, weight_decay: 1e-4}
    layouts:
      openpose-18: # Kinetics
        {sampling: pad, centre: [0.5, 0.5], scale: [1, -1], confidence: true, drift: true, epochs: 65,
         drops: [0.692, 0.846], batch_size: 128}

compat:
  checkpoint:
    stem: data_bn
    head: fc
    layers.<i>.graphs.learned.graph: l<n>.gcn1.PA
    layers.<i>.graphs.spatial_graph.embed: "l<n>.gcn1.conv_{a,b}.{0,1,2}"
    layers.<i>.spatial.project.conv: {keys: "l<n>.gcn1.conv_d.{0,1,2}", axes: [1, 0, 2]}
    layers.<i>.spatial.project.bn: l<n>.gcn1.bn
    layers.<i>.spatial.shortcut.conv: l<n>.gcn1.down.0
    layers.<i>.spatial.shortcut.bn: l<n>.gcn1.down.1
    layers.<i>.temporal.temporal_conv.unit: l<n>.tcn1
    layers.<i>.residual: l<n>.residual
