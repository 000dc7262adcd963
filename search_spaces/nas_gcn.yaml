# The space of GCN-NAS (Peng, Hong, Chen and Zhao, AAAI 2020): every layer mixes eight graph modules,
# in addition to a learned graph that is initialised from the directed basis.
version: 1

block:
  basis: directed
  graphs:
    - learned
    - mix_of:
        - {type: chebyshev, order: 1}
        - {type: chebyshev, order: 2}
        - {type: chebyshev, order: 3}
        - {type: chebyshev, order: 4}
        - {type: chebyshev, order: 4, normalised: true}
        - spatial_graph
        - temporal_graph
        - spatiotemporal_graph
  spatial: graph_conv
  temporal: temporal_conv

presets:
  quick:
    layers:
      - {width: 16, residual: none}
      - {width: 32, stride: 2}
      - {width: 32}
  standard:
    layers:
      - {width: 32, residual: none}
      - {width: 32}
      - {width: 64, stride: 2}
      - {width: 64}
  paper:
    stem: per_person
    init: he
    block:
      spatial: {type: graph_conv, quiet_start: true}
    layers:
      - {width: 64, residual: none}
      - {width: 64, repeat: 3}
      - {width: 128, stride: 2}
      - {width: 128, repeat: 2}
      - {width: 256, stride: 2}
      - {width: 256, repeat: 2}
    search: {shared_trials: 2500, population: 50, shared_epochs: 70, warmup: 0.29, finalists: 0}
