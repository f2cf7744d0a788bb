"""Trainers for XNNTab: the model, its MLP baseline, its architecture search and its dictionary."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import optuna
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import f1_score

from xnn_lib.datasets.deliveries import true_concepts
from xnn_lib.explanations.concepts import concept_scores, random_directions
from xnn_lib.explanations.faithfulness import faithfulness
from xnn_lib.rules.labelling import measure_label_quality, search_labels
from xnn_lib.rules.rule import compute_truth_table
from xnn_lib.rules.skope import find_skope_labels, load_skope_class
from xnn_lib.studies.auditing import audit_explanations
from xnn_lib.studies.jobs import to_json_columns
from xnn_lib.studies.splits import Split
from xnn_lib.studies.study_datasets import get_paper_preset
from xnn_lib.studies.trainer_registry import FitResult
from xnn_lib.training import in_chunks
from xnn_lib.xnntab.classifier import XNNTabClassifier

MIN_BROAD_FRACTION = 0.05  # a feature is broad if it exceeds t on this fraction of training rows


def _fit_xnntab(split: Split, seed: int, preset: str = "", **overrides: Any) -> XNNTabClassifier:
    model = XNNTabClassifier.from_preset(preset) if preset else XNNTabClassifier()
    return split.fit_network(model.set_params(random_state=seed, **overrides))


def _measure_faithfulness(explanation: Any, threshold: float) -> dict[str, float]:
    return faithfulness(explanation, threshold).dropna().round(4).to_dict()


def _count_active_features(model: XNNTabClassifier, X: pd.DataFrame) -> dict[str, float]:
    counts = (model.activations(X) > 0).sum(axis=1)
    return {"min": int(counts.min()), "mean": round(counts.mean(), 2), "max": int(counts.max())}


def train_xnntab(split: Split, seed: int, **params: Any) -> FitResult:
    model = _fit_xnntab(split, seed, **params)

    def get_details() -> dict[str, Any]:
        metrics = _measure_faithfulness(model.explain(split.X_test), model.threshold)
        return {"active": _count_active_features(model, split.X_test), **metrics}

    return FitResult(model.predict_proba, get_details, lambda X: model.explain(X).to_frame())


def train_paper_mlp(split: Split, seed: int, preset: str) -> FitResult:
    """Train the paper's MLP baseline, which is XNNTab after stage 1."""
    model = XNNTabClassifier.from_preset(preset, random_state=seed)
    stages = model.stages(split.X_train, split.y_train, X_val=split.X_val, y_val=split.y_val)
    stages.train_mlp()

    def predict(X: pd.DataFrame) -> np.ndarray:
        positions = stages.encoder.compute_positions(stages.schema.parse_table(X)).to(stages.device)
        logits = in_chunks(lambda x: stages.mlp(stages.encoder(x))[0], positions)
        return softmax(logits.cpu().double().numpy(), axis=1)

    return FitResult(predict)


def search_architecture(split: Split, seed: int, trials: int) -> FitResult:
    """Search the space of the paper's appendix A.2, and R, for the best validation macro F1."""
    models = {}

    def run_trial(trial: optuna.Trial) -> float:
        layer_indices = range(trial.suggest_int("layers", 1, 4))
        models[trial.number] = model = _fit_xnntab(
            split,
            seed,
            preset=get_paper_preset(split.dataset),
            widths=[trial.suggest_int(f"width_{i}", 1, 200) for i in layer_indices],
            dropout=[trial.suggest_float(f"dropout_{i}", 0, 0.5, step=0.01) for i in layer_indices],
            learning_rate=trial.suggest_float("learning_rate", 5e-3, 1e-2, step=5e-4),
            expansion=trial.suggest_int("expansion", 1, 4),
            patience=5,
            labeller=None,
        )
        return f1_score(split.y_val, model.predict(split.X_val), average="macro")

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed)
    search = optuna.create_study(direction="maximize", sampler=sampler)
    search.optimize(run_trial, n_trials=trials)
    best_model = models[search.best_trial.number]
    searched_names = ("widths", "dropout", "learning_rate", "expansion")
    details = {
        "chosen": {name: getattr(best_model, name) for name in searched_names},
        "validation_f1": [round(trial.value or 0, 4) for trial in search.trials],
    }
    return FitResult(best_model.predict_proba, lambda: details)


def compare_labelers(split: Split, seed: int, **params: Any) -> FitResult:
    """Record a model's rules, and each labeller's time and test quality on its live features."""
    model = _fit_xnntab(split, seed, **params)

    def get_details() -> dict[str, Any]:
        train_values, test_values = map(model.schema_.parse_table, (split.X_train, split.X_test))
        is_active = model.activations(split.X_train) > model.threshold
        is_live = is_active.any(axis=0)
        test_targets = (model.activations(split.X_test) > model.threshold)[:, is_live]
        columns = model.schema_.used
        search_labels(columns, train_values, is_active[:, is_live][:, :1])  # loads the kernels
        load_skope_class()  # imports skope-rules, which must not be timed either
        labelers: dict = {"skope": partial(find_skope_labels, seed=seed), "search": search_labels}
        metrics = {}
        for name, label_features in labelers.items():
            start = time.perf_counter()
            rules = label_features(columns, train_values, is_active[:, is_live])
            seconds = round(time.perf_counter() - start, 3)
            holds = compute_truth_table(rules, test_values)
            quality = measure_label_quality(holds, test_targets).fillna(0)
            counts = {"features": len(rules), "labelled": sum(map(bool, rules))}
            metrics[name] = {"seconds": seconds, **counts, **quality.mean().round(4)}
        return {
            "rules": to_json_columns(model.rules_.reset_index()[is_live]),
            "active": _count_active_features(model, split.X_test),
            "faithfulness": _measure_faithfulness(model.explain(split.X_test), model.threshold),
            "labellers": metrics,
        }

    return FitResult(model.predict_proba, get_details)


def measure_label_coverage(
    split: Split, seed: int, labellings: list[dict[str, Any]], **params: Any
) -> FitResult:
    """Label one network once for each of `labellings`, which set `labeller`, `t` or `precision`."""
    model = _fit_xnntab(split, seed, labeller=None, **params)
    train_values, test_values = map(model.schema_.parse_table, (split.X_train, split.X_test))
    activations = model.activations(split.X_train)
    explanation = model.explain(split.X_test)

    def score_labels(labeller: str = "skope", t: float = 0.9, precision: float = 1.0) -> dict:
        is_active = activations > t
        if labeller == "skope":
            rules = find_skope_labels(model.schema_.used, train_values, is_active, seed, precision)
        else:
            rules = search_labels(model.schema_.used, train_values, is_active)
        rule_lengths = np.array([len(rule or ()) for rule in rules])
        has_rule = rule_lengths > 0
        is_broad = is_active.mean(axis=0) >= MIN_BROAD_FRACTION
        by_feature = {"live": is_active.any(axis=0), "rules": has_rule, "conditions": rule_lengths}
        by_feature |= {"broad": is_broad, "broad_rules": is_broad & has_rule}
        counts = {name: int(values.sum()) for name, values in by_feature.items()}
        unlabeled = tuple(i for i, rule in enumerate(rules) if not rule)
        holds = compute_truth_table(rules, test_values)
        labeled = replace(explanation, holds=holds, unlabeled_terms=unlabeled)
        return counts | _measure_faithfulness(labeled, t)

    def get_details() -> dict[str, Any]:
        scores = [options | {"found": score_labels(**options)} for options in labellings]
        return {"active": _count_active_features(model, split.X_test), "labellings": scores}

    return FitResult(model.predict_proba, get_details)


def measure_concept_recovery(split: Split, seed: int, **params: Any) -> FitResult:
    """Score the best neuron, feature and random direction for each true concept, and average."""
    model = _fit_xnntab(split, seed, labeller=None, **params)

    def get_details() -> dict[str, Any]:
        units = {"neurons": model.hidden(split.X_test), "features": model.activations(split.X_test)}
        units["random"] = random_directions(units["neurons"], units["features"].shape[1], seed)
        concepts = true_concepts(split.X_test)
        best_scores = {kind: concept_scores(units[kind], concepts).max() for kind in units}
        return {kind: round(scores.mean(), 4) for kind, scores in best_scores.items()}

    return FitResult(model.predict_proba, get_details)


def audit_xnntab(split: Split, seed: int, state: int, strict: bool) -> FitResult:
    """Audit a default model seeded by `state`.

    A term's magnitude is divided equally among its rule's columns, whether or not the rule holds.
    """
    model = _fit_xnntab(split, state, strict=strict)
    column_weights = np.zeros((len(model.labels_), split.X_train.shape[1]))  # (features, columns)
    for i, rule in enumerate(model.labels_):
        if rule:
            column_weights[i] = split.X_train.columns.isin(rule.column_names) / len(rule)

    def compute_attributions(X: pd.DataFrame) -> np.ndarray:
        explanation = model.explain(X)
        return np.abs(explanation.activations * explanation.weights[:, 0]) @ column_weights

    return audit_explanations(split, model.predict_proba, compute_attributions)
