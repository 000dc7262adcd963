# The supernet of the released GCN-NAS code, with its deviations from the paper under `compat:`.
# Its purpose is to verify weights and results against that code. To search, use nas_gcn.yaml.
version: 1
stem: per_person
init: he

block:
  basis: directed
  graphs:
    - mix_of:
        - {type: chebyshev, order: 1, compat: {elementwise: [0, 1]}}
        - {type: chebyshev, order: 4, normalised: true, compat: {elementwise: [1, 0, -8, 0, 8]}}
        - {type: chebyshev, order: 4, compat: {elementwise: [1, 0, -8, 0, 8]}}
        - {type: chebyshev, order: 3, compat: {elementwise: [0, -3, 0, 4]}}
        - {type: chebyshev, order: 2, compat: {elementwise: [-1, 0, 2]}}
        - spatial_graph
        - temporal_graph
        - {type: spatiotemporal_graph, compat: {uncomposed: true}}
  spatial: {type: graph_conv, quiet_start: true, compat: {bias_per_subset: true}}
  temporal: temporal_conv

layers:
  - {width: 64, residual: none}
  - {width: 64, repeat: 3}
  - {width: 128, stride: 2}
  - {width: 128, repeat: 2}
  - {width: 256, stride: 2}
  - {width: 256, repeat: 2}

search: {shared_trials: 2500, population: 50, shared_epochs: 61, warmup: 0.18, mode: mixture, finalists: 0}

compat:
  checkpoint:
    stem: data_bn
    head: fc
    layers.<i>.graphs.spatial_graph.embed: "l<n>.gcn1.conv_{a,b}.{0,1,2}"
    layers.<i>.graphs.temporal_graph.embed: "l<n>.gcn1.conv_T{1,2}.{0,1,2}"
    layers.<i>.graphs.spatiotemporal_graph.embed.parts.<k>: "l<n>.gcn1.conv_ST1{1,2}.<k>"
    layers.<i>.spatial.project.conv: {keys: "l<n>.gcn1.conv_d.{0,1,2}", axes: [1, 0, 2]}
    layers.<i>.spatial.project.bn: l<n>.gcn1.bn
    layers.<i>.spatial.shortcut.conv: l<n>.gcn1.down.0
    layers.<i>.spatial.shortcut.bn: l<n>.gcn1.down.1
    layers.<i>.temporal.temporal_conv.unit: l<n>.tcn1
    layers.<i>.residual: l<n>.residual
  ignore: ["*.PA", "*.conv_ST1?.[345].*"]
