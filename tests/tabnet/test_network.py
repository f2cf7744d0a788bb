"""With the same weights, the network and its layers match pytorch-tabnet's."""

import pytest
import torch
from torch.testing import assert_close

from xnn_lib.tabnet.layers import sparsemax
from xnn_lib.tabnet.losses import compute_entropy
from xnn_lib.tabnet.network import TabNet, TabNetArchitecture
from xnn_lib.training.encoder import ColumnEncoding, Encoder

peer_networks = pytest.importorskip("pytorch_tabnet.tab_network")
peer_sparsemax = pytest.importorskip("pytorch_tabnet.sparsemax").Sparsemax(dim=-1)


@pytest.fixture(params=[0.01, 1, 100])
def z(request):
    generator = torch.Generator().manual_seed(0)
    return request.param * torch.randn(40, 50, dtype=torch.float64, generator=generator)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_sparsemax_matches_peer(z, requires_grad):
    z.requires_grad_(requires_grad)
    assert_close(sparsemax(z), peer_sparsemax(z.T.clone()).T)


def test_sparsemax_gradient_matches_peer(z):
    z.requires_grad_()
    direction = torch.randn(z.shape, dtype=z.dtype, generator=torch.Generator().manual_seed(1))
    actual = torch.autograd.grad(sparsemax(z), z, direction)
    expected = torch.autograd.grad(peer_sparsemax(z.T.clone()).T, z, direction)
    assert_close(actual, expected)


def copy_layer(peer_layer, weight, norm):
    peer_layer.fc.weight.data = weight.data
    peer_norm = peer_layer.bn.bn
    peer_norm.weight.data = norm.scale.data[:, 0]
    peer_norm.bias.data = norm.shift.data[:, 0]
    peer_norm.running_mean = norm.mean[:, 0].clone()
    peer_norm.running_var = norm.variance[:, 0].clone()


@pytest.fixture(params=[False, True], ids=["evaluation", "training"])
def networks(request):
    """Our network, the peer's with the same weights, and a batch of inputs."""
    torch.manual_seed(0)
    encoder = Encoder({f"x{j}": ColumnEncoding(knots=[0, 1]).to_state() for j in range(5)})
    network = TabNet(encoder, TabNetArchitecture(3, 8, 8, 3, 1.3, 2, 2, 128, None)).eval()
    x = torch.rand(256, 5)
    with torch.no_grad():
        network.calibrate_norms(x)
        network.head.bias.zero_()
    peer = peer_networks.TabNetNoEmbeddings(5, 3, group_attention_matrix=torch.eye(5))
    peer.encoder.initial_bn = torch.nn.Identity()  # our encoder does the scaling
    peer_transformers = [peer.encoder.initial_splitter, *peer.encoder.feat_transformers]
    for transformer, peer_transformer in zip(network.transformers, peer_transformers):
        peer_layers = [*peer_transformer.shared.glu_layers, *peer_transformer.specifics.glu_layers]
        weights = [*network.shared_weights, *transformer.weights]
        for peer_layer, weight, norm in zip(peer_layers, weights, transformer.norms):
            copy_layer(peer_layer, weight, norm)
    for step, peer_layer in enumerate(peer.encoder.att_transformers):
        copy_layer(peer_layer, network.attention_weights[step], network.attention_norms[step])
    peer.final_mapping.weight.data = network.head.weight.data
    return network.train(request.param), peer.train(request.param), x


def test_tabnet_logits_match_peer(networks):
    network, peer, x = networks
    expected, _ = peer(x)
    assert_close(network(x), expected, atol=1e-3, rtol=1e-3)


def test_tabnet_mask_entropy_matches_peer(networks):
    network, peer, x = networks
    _, negative_entropy = peer(x)
    actual = compute_entropy(torch.stack(network.run_steps(x).masks))
    assert actual.item() == pytest.approx(-negative_entropy.item(), abs=1e-3)


def test_tabnet_masks_match_peer(networks):
    network, peer, x = networks
    _, masks = peer.forward_masks(x)
    assert_close(network.compute_masks(x), torch.stack(list(masks.values()), 1), atol=1e-3, rtol=0)


def test_tabnet_importances_match_peer(networks):
    network, peer, x = networks
    expected, _ = peer.forward_masks(x)
    assert_close(network.compute_importances(x), expected, atol=1e-2, rtol=1e-3)
