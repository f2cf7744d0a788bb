import pytest
import torch
from torch.testing import assert_close

from xnn_lib.xnntab.modules import MLP, SparseAutoencoder
from xnn_lib.xnntab.stages import dictionary_loss


@pytest.fixture
def dictionary():
    dictionary = SparseAutoencoder(hidden_width=2, n_features=3)
    dictionary.directions.data = torch.tensor([[2.0, 0], [0, 1], [3, 4]])  # M has unit rows
    dictionary.bias.data = torch.tensor([-1.0, -5, 0])
    return dictionary


@pytest.fixture
def h():
    return torch.tensor([[3.0, 4]])


def test_encode_matches_hand_calculation(dictionary, h):
    assert_close(dictionary.encode(h), torch.tensor([[2.0, 0, 5]]))


@pytest.mark.parametrize("is_summed, expected", [(False, 4 / 2 + 0.7), (True, 4 + 0.7)])
def test_dictionary_loss_matches_hand_calculation(dictionary, h, is_summed, expected):
    loss = dictionary_loss(h, dictionary(h), dictionary.encode(h), 0.1, is_summed)
    assert loss.item() == pytest.approx(expected)


def test_top_k_reconstructs_from_largest_activation(dictionary, h):
    dictionary.top_k = 1
    assert_close(dictionary(h), h)


def test_encode_applies_gate_before_top_k(dictionary, h):
    dictionary.top_k = 1
    gate = torch.tensor([[True, True, False]])
    assert_close(dictionary.encode(h, gate), torch.tensor([[2.0, 0, 0]]))


def test_decision_layer_gives_mean_logits_of_members():
    mlp = MLP(3, [5, 4], 2, dropout=[0, 0], n_members=3)
    x = torch.randn(6, 3)
    assert_close(mlp.copy_decision_layer()(mlp.compute_hidden(x)), mlp(x).mean(dim=0))
