"""The ten published models and GCN-NAS's supernet, implemented directly from their equations.

Each `run_*` function maps clips (N, C, T, V, M) to logits. Keys are those of the authors' state dicts.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from gcnsearch.benchmark.plain_layers import PlainNetwork
from gcnsearch.data.layout import Layout

BlockSizes = list[tuple[int, int]]  # each block's width and stride
_STANDARD_BLOCKS: BlockSizes = [(64, 1)] * 4 + [(128, 2), (128, 1), (128, 1), (256, 2), (256, 1), (256, 1)]
# GCN-NAS's published modules, by block. Q and N are fixed polynomial graphs, and the off_diagonal are dynamic.
_GCNNAS_MODULES = ["QSTB", "QSTB", "STB", "STB", "QST", "QT", "QNSTB", "QT", "QT", "T"]
# The spatial, temporal and spatiotemporal graphs, with the key suffixes of their source and target embeddings.
_DYNAMIC_GRAPH_KEYS = {"S": ("a", "b"), "T": ("T1", "T2"), "B": ("ST11", "ST12")}

# Takes (network, key, x, width), and yields the graph of each subset.
_GraphGenerator = Callable[[PlainNetwork, str, Tensor, int], Iterator[Tensor]]


def _run_agcn(
    net: PlainNetwork,
    x: Tensor,
    generate_graphs: _GraphGenerator,
    attention: bool = False,
    block_sizes: BlockSizes = _STANDARD_BLOCKS,
) -> Tensor:
    """Run 2s-AGCN, or one of the models that change only its graphs."""
    clip_count = len(x)
    x = net.apply_stem("data_bn", x, per_person=True)
    for number, (width, stride) in enumerate(block_sizes, 1):
        key = f"l{number}.gcn1"
        y = None
        for subset, graph in enumerate(generate_graphs(net, key, x, width)):
            projected = net.apply_conv(
                f"{key}.conv_d.{subset}", (x.flatten(1, 2) @ graph).view(x.shape), width
            )
            y = projected if y is None else y + projected
        assert y is not None
        y = net.apply_bn(f"{key}.bn", y).add_(net.apply_shortcut(f"{key}.down", x, width)).relu_()
        y = net.apply_conv_bn(
            f"l{number}.tcn1", _apply_attention(net, key, y) if attention else y, width, 9, stride
        )
        x = (y + net.apply_residual(f"l{number}.residual", x, width, stride) if number > 1 else y).relu_()
    return net.apply_head("fc", x, clip_count)


def _get_learned_graph(net: PlainNetwork, key: str, x: Tensor, initial_graph: str = "directed") -> Tensor:
    return net.get_tensor(key, x, lambda: net.graphs[initial_graph])


def _compute_dynamic_graph(
    net: PlainNetwork, key: str, x: Tensor, width: int, subset: int, kind: str
) -> Tensor:
    source, target = _DYNAMIC_GRAPH_KEYS[kind]
    is_temporal = kind == "T" or (kind == "B" and subset == 1)
    kernel = 9 if is_temporal else 1
    return net.compute_similarity(
        f"{key}.conv_{source}.{subset}", f"{key}.conv_{target}.{subset}", x, width, kernel
    )


def _parse_block_index(key: str) -> int:
    """Return the zero-based block index in a key such as "l3.gcn1"."""
    return int(key[1:].partition(".")[0]) - 1


def _generate_agcn_graphs(net: PlainNetwork, key: str, x: Tensor, width: int) -> Iterator[Tensor]:
    for subset, graph in enumerate(net.graphs["directed"] + _get_learned_graph(net, f"{key}.PA", x, "zero")):
        yield graph + _compute_dynamic_graph(net, key, x, width, subset, "S").softmax(-2)


def _generate_aagcn_graphs(net: PlainNetwork, key: str, x: Tensor, width: int) -> Iterator[Tensor]:
    gate = net.get_tensor(f"{key}.alpha", x, lambda: torch.zeros(1))
    for subset, graph in enumerate(_get_learned_graph(net, f"{key}.PA", x)):
        yield graph + gate * _compute_dynamic_graph(net, key, x, width, subset, "S").tanh()


def _generate_gcnnas_graphs(net: PlainNetwork, key: str, x: Tensor, width: int) -> Iterator[Tensor]:
    kinds = _GCNNAS_MODULES[_parse_block_index(key)]
    static = sum(
        (net.graphs[kind] for kind in kinds if kind in "QN"), _get_learned_graph(net, f"{key}.PA", x, "zero")
    )
    for subset, graph in enumerate(static):
        yield sum(
            (
                _compute_dynamic_graph(net, key, x, width, subset, kind).softmax(-2)
                for kind in kinds
                if kind in "STB"
            ),
            graph,
        )


def run_supernet(
    net: PlainNetwork, x: Tensor, mixture_weights: Tensor, block_sizes: BlockSizes = _STANDARD_BLOCKS
) -> Tensor:
    """Run GCN-NAS's supernet with `mixture_weights` (blocks, 8). Every module runs, even at weight 0."""

    def generate_graphs(net: PlainNetwork, key: str, x: Tensor, width: int) -> Iterator[Tensor]:
        block_weights = mixture_weights[_parse_block_index(key)]
        for subset, graph in enumerate(
            (block_weights[:5, None, None, None] * net.graphs["polynomials"]).sum(0)
        ):
            dynamic = (_compute_dynamic_graph(net, key, x, width, subset, kind).softmax(-2) for kind in "STB")
            yield sum((weight * term for weight, term in zip(block_weights[5:], dynamic, strict=True)), graph)

    return _run_agcn(net, x, generate_graphs, block_sizes=block_sizes)


def _apply_attention(net: PlainNetwork, key: str, y: Tensor) -> Tensor:
    _, channels, _, joints = y.shape
    for name, axis, kernel in (("conv_sa", 2, joints - 1 + joints % 2), ("conv_ta", 3, 9)):
        weight, bias = net.get_weight_and_bias(f"{key}.{name}", y, 1, channels, kernel)
        y = y * (
            1 + functional.conv1d(y.mean(axis), weight, bias, padding=kernel // 2).sigmoid().unsqueeze(axis)
        )
    hidden = net.apply_linear(f"{key}.fc1c", y.mean(3).mean(2), channels // 2).relu()
    return y * (1 + net.apply_linear(f"{key}.fc2c", hidden, channels).sigmoid()[..., None, None])


def _run_ctrgcn(net: PlainNetwork, x: Tensor) -> Tensor:
    clip_count = len(x)
    x = net.apply_stem("data_bn", x, per_person=True)
    for number, (width, stride) in enumerate(_STANDARD_BLOCKS, 1):
        key = f"l{number}.gcn1"
        y = None
        gate = net.get_tensor(f"{key}.alpha", x, lambda: torch.zeros(1))
        for subset, graph in enumerate(_get_learned_graph(net, f"{key}.PA", x)):
            name = f"{key}.convs.{subset}.conv"
            feature_count = max(8, x.shape[1] // 8)
            targets, sources = (
                net.apply_conv(f"{name}{conv_number}", x, feature_count).mean(2) for conv_number in (1, 2)
            )
            differences = (targets[..., None] - sources[:, :, None]).tanh()
            refined = graph + gate * net.apply_conv(f"{name}4", differences, width)
            aggregated = torch.einsum("ncwu,nctu->nctw", refined, net.apply_conv(f"{name}3", x, width))
            y = aggregated if y is None else y + aggregated
        assert y is not None
        y = net.apply_bn(f"{key}.bn", y).add_(net.apply_shortcut(f"{key}.down", x, width)).relu_()
        y = net.apply_branches(f"l{number}.tcn1", y, width, stride, 5, (1, 2))
        x = (y + net.apply_residual(f"l{number}.residual", x, width, stride) if number > 1 else y).relu_()
    return net.apply_head("fc", x, clip_count)


def _run_stgcn(
    net: PlainNetwork, x: Tensor, prefix: str, basis: str, block_sizes: BlockSizes, use_links: bool = False
) -> Tensor:
    """Run ST-GCN, or AS-GCN's recognition network if `use_links`."""
    clip_count = len(x)
    links = _infer_action_links(net, x) if use_links else None
    x = net.apply_stem("data_bn", x, per_person=False)
    for index, (width, stride) in enumerate(block_sizes):
        key = f"{prefix}{index}"
        graph = net.graphs[basis]
        graph = graph * net.get_tensor(f"edge_importance.{index}", x, graph.new_ones(graph.shape).clone)
        subset_count = len(graph) + 2 if use_links else len(graph)
        values = net.apply_conv(f"{key}.gcn.conv", x, subset_count * width).unflatten(1, (-1, width))
        y = torch.einsum("nkctu,kuw->nctw", values[:, : len(graph)], graph).contiguous()
        if links is not None:
            y = y + 0.5 * torch.einsum("nkctu,nkuw->nctw", values[:, len(graph) :], links)
        y = net.apply_bn(f"{key}.tcn.0", y).relu_()
        y = net.apply_bn(f"{key}.tcn.3", net.apply_conv(f"{key}.tcn.2", y, width, 9, stride))
        y = functional.dropout(y, 0.5 if index or use_links else 0, net.training, inplace=True)
        if index:
            y = y + (
                x if x.shape[1] == width else net.apply_pointwise_bn(f"{key}.residual", x, width, stride)
            )
        x = y.relu_()
    pooled = x.mean((2, 3), keepdim=True)
    return net.apply_conv(
        "fcn", pooled.view(clip_count, -1, *pooled.shape[1:]).mean(1), net.class_count
    ).flatten(1)


def _infer_action_links(net: PlainNetwork, x: Tensor) -> Tensor:
    """Return AS-GCN's action links (N·M, 2, V, V)."""

    def apply_perceptron(number: int, h: Tensor) -> Tensor:
        key = f"aim.encoder.mlp{number}"
        h = functional.dropout(functional.elu(net.apply_linear(f"{key}.fc1", h, 128)), 0.5, net.training)
        h = functional.elu(net.apply_linear(f"{key}.fc2", h, 128))
        return net.apply_bn(f"{key}.bn", h.flatten(0, 1)).view(h.shape)

    joints = x.shape[3]
    off_diagonal = ~torch.eye(joints, dtype=torch.bool, device=x.device)
    sources, targets = functional.one_hot(off_diagonal.nonzero().T).to(x.dtype)
    with torch.no_grad():
        h = apply_perceptron(
            1, x[:, :, torch.arange(50) * x.shape[2] // 50].permute(0, 4, 3, 2, 1).flatten(3).flatten(0, 1)
        )
        edges = apply_perceptron(2, torch.cat([targets @ h, sources @ h], 2))
        h = apply_perceptron(3, targets.T @ edges / joints)
        logits = net.apply_linear(
            "aim.encoder.fc_out", apply_perceptron(4, torch.cat([targets @ h, sources @ h, edges], 2)), 3
        )
        links = (~off_diagonal).to(x.dtype).repeat(len(h), 2, 1, 1)
        links[:, :, off_diagonal] = functional.one_hot(logits.argmax(2), 3)[..., 1:].mT.to(x.dtype)
    return 0.1 * links / links.sum(2, keepdim=True)


def _run_msg3d(net: PlainNetwork, x: Tensor) -> Tensor:
    def apply_multiscale_graph(key: str, x: Tensor, width: int, basis: Tensor) -> Tensor:
        graph = basis.flatten(0, 1) + net.get_tensor(
            f"{key}.A_res", x, lambda: torch.zeros_like(basis).flatten(0, 1)
        )
        scales = torch.einsum("wu,nctu->nctw", graph, x).unflatten(3, (len(basis), -1))
        return net.apply_pointwise_bn(
            f"{key}.mlp.layers", scales.permute(0, 3, 1, 2, 4).flatten(1, 2), width
        ).relu_()

    def apply_temporal(key: str, x: Tensor, width: int, stride: int = 1) -> Tensor:
        return net.apply_branches(key, x, width, stride, 3, (1, 2, 3, 4)).add_(
            net.apply_residual(f"{key}.residual", x, width, stride)
        )

    clip_count = len(x)
    x = net.apply_stem("data_bn", x, per_person=True)
    for number, (hidden_width, width, stride) in enumerate([(96, 96, 1), (96, 192, 2), (192, 384, 2)], 1):
        y = apply_temporal(
            f"sgcn{number}.1",
            apply_multiscale_graph(f"sgcn{number}.0", x, hidden_width, net.graphs["scales"]),
            width,
            stride,
        )
        y = apply_temporal(f"sgcn{number}.2", y.relu_(), width)
        for index, size in enumerate((3, 5)):
            key = f"gcn3d{number}.gcn3d.{index}"
            windows = functional.pad(x, (0, 0, size // 2, size // 2)).unfold(2, size, stride).mT.flatten(3)
            nodes = apply_multiscale_graph(
                f"{key}.gcn3d.1", windows, hidden_width, net.graphs[f"window{size}"]
            ).unflatten(3, (size, -1))
            collapsed = functional.conv3d(
                nodes, *net.get_weight_and_bias(f"{key}.out_conv", x, width, hidden_width, 1, size, 1)
            )
            y = y + net.apply_bn(f"{key}.out_bn", collapsed.squeeze(3))
        x = apply_temporal(f"tcn{number}", y.relu_(), width).relu_()
    return net.apply_head("fc", x, clip_count)


def _run_dgnn(net: PlainNetwork, x: Tensor) -> Tensor:
    clip_count = len(x)
    bones = x - x[:, :, :, net.graphs["parents"]]
    states = [
        net.apply_stem(f"data_bn_{name}", stream, per_person=True)
        for name, stream in zip("ve", (x, bones), strict=True)
    ]
    for number, (width, stride) in enumerate(_STANDARD_BLOCKS, 1):
        incidences = [
            net.get_tensor(f"l{number}.dgn.{end}_M", x, net.graphs["directed"][1].clone)
            for end in ("source", "target")
        ]
        joints, edges = states
        joint_inputs = [joints, *(edges @ matrix.T for matrix in incidences)]
        edge_inputs = [edges, *(joints @ matrix for matrix in incidences)]
        for index, (name, inputs) in enumerate(zip("ve", (joint_inputs, edge_inputs), strict=True)):
            y = net.apply_linear(f"l{number}.dgn.H_{name}", torch.cat(inputs, 1).permute(0, 2, 3, 1), width)
            y = net.apply_bn(f"l{number}.dgn.bn_{name}", y.permute(0, 3, 1, 2)).relu_()
            y = net.apply_conv_bn(f"l{number}.tcn.tempconv", y, width, 9, stride)
            if number > 1:
                y = y + net.apply_residual(f"l{number}.residual.tempconv", inputs[0], width, stride, 9)
            states[index] = y.relu_()
    return net.apply_head("fc", torch.cat(states, 1), clip_count)


def _run_stgcnpp(net: PlainNetwork, x: Tensor, dynamic: bool) -> Tensor:
    """Run ST-GCN++, or DG-STGCN if `dynamic`."""
    clip_count = len(x)
    joints = x.shape[3]
    x = net.apply_stem("backbone.data_bn", x, per_person=False)
    for index, (width, stride) in enumerate(_STANDARD_BLOCKS):
        key = f"backbone.gcn.{index}"
        if dynamic:
            y = _apply_grouped_graph_conv(net, f"{key}.gcn", x, width)
        else:
            values = net.apply_conv(f"{key}.gcn.conv", x, 3 * width).unflatten(1, (3, width))
            y = torch.einsum(
                "nkctu,kuw->nctw", values, _get_learned_graph(net, f"{key}.gcn.A", x)
            ).contiguous()
        y = (net.apply_bn(f"{key}.gcn.bn", y) + net.apply_shortcut(f"{key}.gcn.down", x, width)).relu_()
        if dynamic:
            y = torch.cat([y, y.mean(3, keepdim=True)], 3)
        y = net.apply_branches(f"{key}.tcn", y, width, stride, 3, (1, 2, 3, 4), lean=True)
        if dynamic:
            y = y[..., :joints] + y[..., joints:] * net.get_tensor(
                f"{key}.tcn.add_coeff", x, lambda: torch.zeros(joints)
            )
        y = net.apply_bn(f"{key}.tcn.transform.0", y).relu_()
        y = net.apply_bn(f"{key}.tcn.bn", net.apply_conv(f"{key}.tcn.transform.2", y, width))
        x = (y + net.apply_residual(f"{key}.residual", x, width, stride) if index else y).relu_()
    return net.apply_head("cls_head.fc_cls", x, clip_count)


def _apply_grouped_graph_conv(net: PlainNetwork, key: str, x: Tensor, width: int) -> Tensor:
    graph = net.get_tensor(f"{key}.A", x, lambda: 0.04 + 0.02 * torch.randn(8, x.shape[3], x.shape[3]))
    alpha, beta = (
        net.get_tensor(f"{key}.{name}", x, lambda: torch.zeros(8))[0] for name in ("alpha", "beta")
    )
    mean = x.mean(2, keepdim=True)
    sources, targets = (
        net.apply_conv(f"{key}.conv{conv_number}", mean, width).view(len(x), 8, width // 8, -1)
        for conv_number in (1, 2)
    )
    graph = (
        graph[:, None]
        + alpha * (sources[..., None] - targets[..., None, :]).tanh()
        + beta * (sources.mT @ targets).softmax(-2)[:, :, None]
    )
    values = net.apply_pointwise_bn(f"{key}.pre", x, width).relu_().unflatten(1, (8, -1))
    return net.apply_conv(
        f"{key}.post", torch.einsum("nkctu,nkcuw->nkctw", values, graph).flatten(1, 2), width
    )


MODELS: dict[str, Callable[..., Tensor]] = {
    "stgcn": partial(
        _run_stgcn, prefix="st_gcn_networks.", basis="partitions_radius1", block_sizes=_STANDARD_BLOCKS
    ),
    "agcn": partial(_run_agcn, generate_graphs=_generate_agcn_graphs),
    "aagcn": partial(_run_agcn, generate_graphs=_generate_aagcn_graphs, attention=True),
    "asgcn": partial(
        _run_stgcn,
        prefix="class_layer_",
        basis="partitions_radius4",
        block_sizes=_STANDARD_BLOCKS[1:],
        use_links=True,
    ),
    "dgnn": _run_dgnn,
    "msg3d": _run_msg3d,
    "ctrgcn": _run_ctrgcn,
    "gcnnas": partial(_run_agcn, generate_graphs=_generate_gcnnas_graphs),
    "stgcnpp": partial(_run_stgcnpp, dynamic=False),
    "dgstgcn": partial(_run_stgcnpp, dynamic=True),
}


def create_fixed_graphs(layout: Layout, device: torch.device) -> dict[str, Tensor]:
    """Return the fixed graphs of all models, on `device`. `layout` must be a tree."""
    distance = torch.from_numpy(layout.distances()).float()
    parents = torch.tensor(layout.parents)
    joints = len(layout)
    identity = torch.eye(joints)
    outward = identity[parents].T * (1 - identity)
    basis = torch.stack([identity, outward, outward.T / outward.T.sum(0).clamp(min=1)])

    def create_partitions(radius: int) -> Tensor:
        depth = distance[layout.centre].where(distance[layout.centre] <= radius, torch.inf)
        directions = depth[:, None] >= depth, depth[:, None] < depth
        masks = [
            distance == 0,
            *((distance == hop) & direction for hop in range(1, radius + 1) for direction in directions),
        ]
        return torch.stack(masks) / (distance <= radius).sum(0)

    def create_scales(distance: Tensor, count: int) -> Tensor:
        adjacency = torch.stack([(distance == hop) | (distance == 0) for hop in range(count)]).float()
        return adjacency * (adjacency.sum(1, keepdim=True) * adjacency.sum(2, keepdim=True)).rsqrt()

    fourth_order = 8 * basis**4 - 8 * basis**2 + identity
    polynomials = [
        basis,
        (fourth_order / joints).softmax(-2),
        fourth_order,
        4 * basis**3 - 3 * basis,
        2 * basis**2 - identity,
    ]
    graphs = {
        "parents": parents,
        "directed": basis,
        "zero": torch.zeros_like(basis),
        "partitions_radius1": create_partitions(1),
        "partitions_radius4": create_partitions(4),
        "scales": create_scales(distance, 13),
        **{
            f"window{size}": create_scales(distance.clamp(min=1).repeat(size, size).fill_diagonal_(0), 6)
            for size in (3, 5)
        },
        "polynomials": torch.stack(polynomials),
        "Q": 4 * basis**2 - basis - 2 * identity,
        "N": ((8 * basis**4 - 4 * basis**2 - 4 * basis + identity) / joints).softmax(-2),
    }
    return {name: graph.to(device) for name, graph in graphs.items()}
