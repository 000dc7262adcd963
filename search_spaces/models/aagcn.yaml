# AAGCN (Shi, Zhang, Cheng and Lu, TIP 2020), as released.
version: 1
stem: per_person
init: he

block:
  basis: directed
  graphs: [{type: learned, frozen: 0.12}, gated_graph]
  spatial: {type: graph_conv, quiet_start: true, compat: {bias_per_subset: true}}
  attention: [joint_attention, frame_attention, channel_attention]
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
    recipe: {epochs: 50, warmup: 0.1, drops: [0.6, 0.8], batch_size: 64, weight_decay: 1e-4}
    layouts:
      openpose-18: # Kinetics
        {sampling: pad, centre: [0.5, 0.5], scale: [1, -1], confidence: true, drift: true, epochs: 65,
         drops: [0.692, 0.846], batch_size: 128}

compat:
  checkpoint:
    stem: data_bn
    head: fc
    layers.<i>.graphs.learned.graph: l<n>.gcn1.PA
    layers.<i>.graphs.gated_graph.embed: "l<n>.gcn1.conv_{a,b}.{0,1,2}"
    layers.<i>.graphs.gated_graph.gate: l<n>.gcn1.alpha
    layers.<i>.attention.joint_attention.score: l<n>.gcn1.conv_sa
    layers.<i>.attention.frame_attention.score: l<n>.gcn1.conv_ta
    layers.<i>.attention.channel_attention.squeeze: l<n>.gcn1.fc1c
    layers.<i>.attention.channel_attention.score: l<n>.gcn1.fc2c
    layers.<i>.spatial.project.conv: {keys: "l<n>.gcn1.conv_d.{0,1,2}", axes: [1, 0, 2]}
    layers.<i>.spatial.project.bn: l<n>.gcn1.bn
    layers.<i>.spatial.shortcut.conv: l<n>.gcn1.down.0
    layers.<i>.spatial.shortcut.bn: l<n>.gcn1.down.1
    layers.<i>.temporal.temporal_conv.unit: l<n>.tcn1
    layers.<i>.residual: l<n>.residual
