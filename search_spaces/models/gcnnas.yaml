# The network that GCN-NAS found (Peng, Hong, Chen and Zhao, AAAI 2020), as released.
version: 1
stem: per_person
init: he

block:
  basis: directed
  spatial: {type: graph_conv, quiet_start: true, compat: {bias_per_subset: true}}
  temporal: temporal_conv

layers:
  - width: 64
    residual: none
    graphs: &early
      - &offset {type: learned, start: zero}
      - &second {type: chebyshev, order: 2, compat: {elementwise: [-2, -1, 4]}}
      - spatial_graph
      - temporal_graph
      - &both {type: spatiotemporal_graph, compat: {uncomposed: true}}
  - {width: 64, graphs: *early}
  - {width: 64, graphs: [*offset, spatial_graph, temporal_graph, *both], repeat: 2}
  - {width: 128, graphs: [*offset, *second, spatial_graph, temporal_graph], stride: 2}
  - {width: 128, graphs: [*offset, *second, temporal_graph]}
  - width: 128
    graphs:
      - *offset
      - *second
      - {type: chebyshev, order: 4, normalised: true, compat: {elementwise: [1, -4, -4, 0, 8]}}
      - spatial_graph
      - temporal_graph
      - *both
  - {width: 256, graphs: [*offset, *second, temporal_graph], stride: 2}
  - {width: 256, graphs: [*offset, *second, temporal_graph]}
  - {width: 256, graphs: [*offset, temporal_graph]}

presets:
  paper: # the paper preset's default recipe is this model's
    layouts:
      openpose-18: # Kinetics
        {sampling: pad, centre: [0.5, 0.5], scale: [1, -1], confidence: true, drift: true}

compat:
  ignore: ["*.conv_ST1?.[345].*"]
  checkpoint:
    stem: data_bn
    head: fc
    layers.<i>.graphs.learned.graph: l<n>.gcn1.PA
    layers.<i>.graphs.spatial_graph.embed: "l<n>.gcn1.conv_{a,b}.{0,1,2}"
    layers.<i>.graphs.temporal_graph.embed: "l<n>.gcn1.conv_T{1,2}.{0,1,2}"
    layers.<i>.graphs.spatiotemporal_graph.embed.parts.<k>: "l<n>.gcn1.conv_ST1{1,2}.<k>"
    layers.<i>.spatial.project.conv: {keys: "l<n>.gcn1.conv_d.{0,1,2}", axes: [1, 0, 2]}
    layers.<i>.spatial.project.bn: l<n>.gcn1.bn
    layers.<i>.spatial.shortcut.conv: l<n>.gcn1.down.0
    layers.<i>.spatial.shortcut.bn: l<n>.gcn1.down.1
    layers.<i>.temporal.temporal_conv.unit: l<n>.tcn1
    layers.<i>.residual: l<n>.residual
