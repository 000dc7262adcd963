# AS-GCN (Li, Chen, Chen, Zhang, Wang and Tian, CVPR 2019), as released.
version: 1
init: normal
links: action_links
auxiliary: {type: future_pose, compat: {misaligned_skip: true}}

block:
  basis: {type: partitions, radius: 4}
  graphs: [importance]
  spatial: {type: graph_conv, project: before, shortcut: false}
  temporal: {type: temporal_conv, dropout: 0.5}

layers:
  - {width: 64, residual: none}
  - {width: 64, repeat: 2}
  - {width: 128, stride: 2}
  - {width: 128, repeat: 2}
  - {width: 256, stride: 2}
  - {width: 256, repeat: 2}

presets:
  paper: # overrides of the paper preset's default recipe
    recipe: {epochs: 100, drops: [0.444, 0.667, 0.889], batch_size: 32, weight_decay: 1e-4, drift: true}

compat:
  strip: [aim.]
  ignore: [A, "edge_importance_recon.[78]", "decoder.msg_fc?.0.*"]
  checkpoint:
    stem: data_bn
    head: fcn
    layers.<i>.graphs.importance.mask: edge_importance.<i>
    layers.<i>.spatial.project.conv: {keys: class_layer_<i>.gcn.conv, axes: [1, 0, 2]}
    layers.<i>.spatial.project.bn: class_layer_<i>.tcn.0
    layers.<i>.temporal.temporal_conv.unit.conv: class_layer_<i>.tcn.2
    layers.<i>.temporal.temporal_conv.unit.bn: class_layer_<i>.tcn.3
    layers.<i>.residual.conv: class_layer_<i>.residual.0
    layers.<i>.residual.bn: class_layer_<i>.residual.1
    auxiliary.blocks.6.spatial.project.conv: {keys: recon_layer_6.gcn_recon.deconv, axes: [2, 1, 0]}
    auxiliary.blocks.6.spatial.project.bn: recon_layer_6.tcn_recon.0
    auxiliary.blocks.6.temporal.temporal_conv.unit.conv: {keys: recon_layer_6.tcn_recon.2, axes: [2, 0, 1]}
    auxiliary.blocks.6.temporal.temporal_conv.unit.bn: recon_layer_6.tcn_recon.3
    auxiliary.blocks.<i>.graphs.importance.mask: edge_importance_recon.<i>
    auxiliary.blocks.<i>.spatial.project.conv: {keys: recon_layer_<i>.gcn.conv, axes: [1, 0, 2]}
    auxiliary.blocks.<i>.spatial.project.bn: recon_layer_<i>.tcn.0
    auxiliary.blocks.<i>.temporal.temporal_conv.unit.conv: recon_layer_<i>.tcn.2
    auxiliary.blocks.<i>.temporal.temporal_conv.unit.bn: recon_layer_<i>.tcn.3
    auxiliary.blocks.<i>.residual.conv: recon_layer_<i>.residual.0
    auxiliary.blocks.<i>.residual.bn: recon_layer_<i>.residual.1
    links.encoder: encoder
    links.decoder.first.<i>: decoder.msg_fc1.<n>
    links.decoder.second.<i>: decoder.msg_fc2.<n>
    links.decoder.input: "decoder.input_{r,i,n}"
    links.decoder.hidden: "decoder.hidden_{r,i,n}"
    links.decoder.output.0: decoder.out_fc1
    links.decoder.output.3: decoder.out_fc2
    links.decoder.output.6: decoder.out_fc3
