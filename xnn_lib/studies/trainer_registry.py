"""The interface of a trainer, and the table that maps trainer identifiers to functions.

A trainer is a function `(split, seed, **parameters) -> FitResult`. Jobs and records refer to it
by an identifier that never changes, so its function and module can be renamed. The names of its
keyword parameters cannot: they are the keys of a record's `parameters`.

Trainers are imported on first use, because on macOS torch and a boosting library cannot share a
process. For the same reason, no trainer module may import both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

TRAINER_PATHS = {  # identifier: "module:function"
    "baselines.estimator": "xnn_lib.studies.sklearn_trainers:train_estimator",
    "baselines.paper_grid": "xnn_lib.studies.sklearn_trainers:train_grid_search",
    "baselines.poker_rules": "xnn_lib.studies.sklearn_trainers:check_poker_labels",
    "boosters.booster": "xnn_lib.studies.boosting_trainers:train_tuned_booster",
    "boosters.default_xgboost": "xnn_lib.studies.boosting_trainers:train_default_xgboost",
    "boosters.tuned_xgboost": "xnn_lib.studies.boosting_trainers:train_optuna_xgboost",
    "explained_ours.masks": "xnn_lib.studies.tabnet_trainers:audit_mask_network",
    "explained_ours.xnnrules": "xnn_lib.studies.xnnrules_trainers:audit_xnnrules",
    "explained_ours.xnntab": "xnn_lib.studies.xnntab_trainers:audit_xnntab",
    "explained_peers.ebm": "xnn_lib.studies.explainer_trainers:audit_ebm",
    "explained_peers.lime": "xnn_lib.studies.explainer_trainers:audit_lime",
    "explained_peers.tree_shap": "xnn_lib.studies.explainer_trainers:audit_tree_shap",
    "gpu.time_network": "xnn_lib.studies.gpu_benchmark:time_network",
    "narrators.narration": "xnn_lib.studies.narration_trainers:narrate_masks",
    "narrators.printed": "xnn_lib.studies.narration_trainers:check_printed_narration",
    "ours.masks": "xnn_lib.studies.tabnet_trainers:train_mask_network",
    "ours.tuned_masks": "xnn_lib.studies.tabnet_trainers:train_tuned_mask_network",
    "ours.varied_masks": "xnn_lib.studies.tabnet_trainers:train_mask_variant",
    "ours.xnnrules": "xnn_lib.studies.xnnrules_trainers:train_xnnrules",
    "ours.xnnrules_with_trees": "xnn_lib.studies.xnnrules_trainers:train_teacher_ablation",
    "ours.xnntab": "xnn_lib.studies.xnntab_trainers:train_xnntab",
    "readable_peers.ebm": "xnn_lib.studies.interpretable_trainers:train_ebm",
    "readable_peers.figs": "xnn_lib.studies.interpretable_trainers:train_figs",
    "readable_peers.linear": "xnn_lib.studies.interpretable_trainers:train_linear_model",
    "readable_peers.rulefit": "xnn_lib.studies.interpretable_trainers:train_rulefit",
    "readable_peers.skope": "xnn_lib.studies.interpretable_trainers:train_skope_rules",
    "readable_peers.tree": "xnn_lib.studies.interpretable_trainers:train_decision_tree",
    "speed.commands": "xnn_lib.studies.speed_benchmark:time_commands",
    "speed.timed": "xnn_lib.studies.speed_benchmark:time_trainer",
    "torch_peers.black_box": "xnn_lib.studies.neural_baselines:train_tuned_black_box",
    "torch_peers.pytorch_tabnet": "xnn_lib.studies.neural_baselines:train_pytorch_tabnet",
    "torch_peers.varied_transformer": "xnn_lib.studies.neural_baselines:train_transformer_variant",
    "xnntab.architecture_search": "xnn_lib.studies.xnntab_trainers:search_architecture",
    "xnntab.concepts": "xnn_lib.studies.xnntab_trainers:measure_concept_recovery",
    "xnntab.dictionary": "xnn_lib.studies.xnntab_trainers:compare_labelers",
    "xnntab.labels": "xnn_lib.studies.xnntab_trainers:measure_label_coverage",
    "xnntab.paper_mlp": "xnn_lib.studies.xnntab_trainers:train_paper_mlp",
}
LEGACY_TRAINER_IDS = {  # identifier in older shipped records: current identifier
    "baselines.tuned_xgboost": "boosters.tuned_xgboost",
    "networks.paper_mlp": "xnntab.paper_mlp",
    "networks.xnntab": "ours.xnntab",
    "tabnet_peer.pytorch_tabnet": "torch_peers.pytorch_tabnet",
    "xnntab.fit": "ours.xnntab",
}


@dataclass(frozen=True)
class FitResult:
    """A fitted model's functions. Calls to them are excluded from the recorded fit time.

    Attributes:
        predict: Returns class probabilities or regression values. None if nothing was trained.
        get_details: Returns the record's `details`.
        explain: Returns explanations, for the speed benchmark to time.
    """

    predict: Callable[[pd.DataFrame], np.ndarray] | None
    get_details: Callable[[], dict[str, Any]] = dict
    explain: Callable[[pd.DataFrame], Any] | None = None


def get_trainer_path(trainer_id: str) -> str:
    """Return the trainer's "module:function" path, without importing it."""
    return TRAINER_PATHS[LEGACY_TRAINER_IDS.get(trainer_id, trainer_id)]


def import_trainer(trainer_id: str) -> Callable[..., FitResult]:
    return resolve_name(get_trainer_path(trainer_id))
