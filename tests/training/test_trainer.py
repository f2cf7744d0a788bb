import numpy as np
import pytest
import torch
from torch import nn

from xnn_lib.errors import InputError
from xnn_lib.training import Schedule, Trainer, prediction_loss


def make_trainer(max_epochs, patience=100, validate=None, **options):
    """Return a trainer that moves one weight from 0 toward 3, with one update in each epoch."""
    module = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(module.weight)
    x = torch.ones(64, 1)

    def compute_loss(_, x):
        return (module(x) - 3).square().mean()

    schedule = Schedule(0.1, 64, max_epochs, patience, min_batches=1, **options)
    return Trainer(
        module, compute_loss, [x], lambda: (validate or compute_loss)(module, x), schedule
    )


def test_trainer_matches_adamw_with_gradient_clipping():
    trainer = make_trainer(5, weight_decay=0.2, max_gradient_norm=0.5)
    trainer.fit()
    weight = nn.Parameter(torch.zeros(1))
    optimizer = torch.optim.AdamW([weight], 0.1, weight_decay=0.2)
    for _ in range(5):
        optimizer.zero_grad()
        (weight - 3).square().sum().backward()
        nn.utils.clip_grad_norm_([weight], 0.5)
        optimizer.step()
    assert trainer.module.weight.item() == pytest.approx(weight.item(), abs=1e-5)


@pytest.fixture(params=[0, 4], ids=["plain", "averaged"])
def overfitting_trainer(request):
    """Its validation loss is lowest at weight 1."""
    return make_trainer(
        100, 3, lambda module, x: (module(x) - 1).square().mean(), ema_steps=request.param
    )


def test_trainer_stops_after_patience_epochs(overfitting_trainer):
    history = overfitting_trainer.fit()
    assert len(history) == history["validation_loss"].idxmin() + 4 < 30


def test_trainer_restores_best_weights(overfitting_trainer):
    overfitting_trainer.fit()
    assert overfitting_trainer.module.weight.item() == pytest.approx(1, abs=0.06)


def test_trainer_stops_at_target_loss():
    losses = make_trainer(100, target_loss=4).fit()["validation_loss"]
    assert losses.iloc[-1] < 4 <= losses.iloc[-2]


def test_trainer_rejects_nonfinite_validation_loss():
    with pytest.raises(InputError, match="learning_rate"):
        make_trainer(3, validate=lambda *_: torch.tensor(np.nan)).fit()


def test_trainer_rejects_nonfinite_training_loss():
    trainer = make_trainer(3, validate=lambda *_: torch.tensor(1.0))
    trainer.data[0].fill_(np.inf)
    with pytest.raises(InputError, match="learning_rate"):
        trainer.fit()


@pytest.mark.parametrize("verbose", [False, True])
def test_trainer_shows_progress_only_if_verbose(verbose, capsys):
    make_trainer(2).fit("stage", verbose)
    assert ("stage" in capsys.readouterr().err) == verbose


def test_prediction_loss_is_weighted_cross_entropy():
    logits = torch.tensor([[0.0, 0.0], [0.0, np.log(3)]])
    loss = prediction_loss(logits, y=torch.tensor([0, 1]), weights=torch.tensor([0.5, 1.5]))
    assert loss.item() == pytest.approx((0.5 * np.log(2) + 1.5 * np.log(4 / 3)) / 2)
