"""The protocol of each study, which is a function that yields its jobs, and the table of studies.

Chapters pass a protocol's arguments by keyword: `tables` are dataset names, and `folds`, `seeds`
and `trials` are counts. `xnn reproduce` prints the first line of each protocol's docstring.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from xnn_lib.datasets.r_datasets import EVALUATION_DATASETS
from xnn_lib.datasets.synthetic import SYNTHETIC_DATASETS
from xnn_lib.studies.jobs import Job, ModelSpec, find_records, make_jobs
from xnn_lib.studies.splits import N_FOLDS, N_SEEDS
from xnn_lib.studies.study_datasets import REGRESSION_DATASETS, get_paper_preset

Names = Sequence[str]
Jobs = Iterable[Job]


class SearchBudget(NamedTuple):
    trial_count: int  # per model
    epoch_count: int  # per network


XNNTAB_DATASETS = ("adult-full:numeric", "churn")
SMALL_BINARY_DATASETS = ("german-credit", "titanic", "blastchar", "mushroom", "churn")
BINARY_DATASETS = (*SMALL_BINARY_DATASETS, "bank-marketing", "adult-full")
MASK_DATASETS = (*BINARY_DATASETS, "higgs:12000", "clusters")
ALL_BINARY_DATASETS = (*BINARY_DATASETS, "credit-spain", "cells", "hmda-boston", "flchain")
RULES_REGRESSIONS = (*REGRESSION_DATASETS, "concrete", "doctor-visits", "hotel-rates", "diamonds")
RULES_DATASETS = (*ALL_BINARY_DATASETS, "dry-bean", "hpc-jobs", *RULES_REGRESSIONS)
# EBM gets every fold, except on two derived regressions and where one fit takes many minutes.
MAX_EBM_FOLDS = {"adult-age": 0, "covertype-elevation": 0, "hotel-rates": 1, "ames": 2}
SEARCH_BUDGETS = {
    "adult": SearchBudget(12, epoch_count=15),
    "covertype": SearchBudget(4, epoch_count=15),
    "poker-dealt": SearchBudget(4, epoch_count=9),
    "mushroom": SearchBudget(12, epoch_count=20),
    "blastchar": SearchBudget(12, epoch_count=20),
    "diabetes": SearchBudget(4, epoch_count=6),
    "higgs": SearchBudget(8, epoch_count=15),
}
DEFAULT_SEARCH_BUDGET = SearchBudget(8, epoch_count=20)
TABLE_1_DATASETS = tuple(SEARCH_BUDGETS)  # of the InterpreTabNet paper
LARGE_DATASETS = ("covertype", "poker-dealt", "diabetes")

MASK_MODELS = ("InterpreTabNet", "TabNet")
XNNTAB = ModelSpec("XNNTab", "ours.xnntab")
XNNRULES = ModelSpec("XNNRules", "ours.xnnrules")
TABNET = ModelSpec("TabNet", "ours.masks", model="TabNet")
INTERPRETABNET = ModelSpec("InterpreTabNet", "ours.masks", model="InterpreTabNet")
STRICT_MASKS = INTERPRETABNET.make_variant("Strict masks", strict=True)
PYTORCH_TABNET = ModelSpec("pytorch-tabnet", "torch_peers.pytorch_tabnet")
TUNED_XGBOOST = ModelSpec("XGBoost, tuned", "boosters.tuned_xgboost", trials=15)
EBM = ModelSpec("EBM", "readable_peers.ebm")
LINEAR_MODEL = ModelSpec("Linear model", "readable_peers.linear")


def make_xnntab_performance_jobs(
    tables: Names = (*XNNTAB_DATASETS, "adult-full"), folds: int = N_FOLDS, seed: int = 0
) -> Jobs:
    """Reproduce Table 1 of the XNNTab paper, and add our defaults and a tuned XGBoost."""
    for dataset in tables:
        specs = [
            _make_grid_spec("Random forest", "forest", "n_estimators", [100, 200]),
            _make_grid_spec("XGBoost", "xgboost", "n_estimators", [100, 150, 200]),
            _make_grid_spec("Logistic regression", "logistic", "max_iter", [100, 200]),
            _make_grid_spec("Decision tree", "tree", "max_depth", [5, 10, 15, 20]),
            TUNED_XGBOOST,
            ModelSpec("MLP", "xnntab.paper_mlp", preset=get_paper_preset(dataset)),
            XNNTAB.make_variant(preset=get_paper_preset(dataset), labeller=None),
            XNNTAB.make_variant("XNNTab, defaults"),
        ]
        yield from make_jobs([dataset], specs, folds, [seed])


def _make_grid_spec(name: str, family: str, parameter: str, values: list[int]) -> ModelSpec:
    return ModelSpec(name, "baselines.paper_grid", family=family, setting=parameter, values=values)


def make_search_jobs(tables: Names = XNNTAB_DATASETS, trials: int = 25, seed: int = 0) -> Jobs:
    """Repeat the XNNTab paper's Optuna architecture search, on the first fold."""
    spec = ModelSpec("XNNTab, searched", "xnntab.architecture_search", trials=trials)
    return make_jobs(tables, [spec], fold_count=1, seeds=[seed])


def make_dictionary_jobs(tables: Names = XNNTAB_DATASETS, seed: int = 0) -> Jobs:
    """Reproduce Table 6 of the XNNTab paper, and compare both labellers on the same features."""
    for dataset in tables:
        preset = {"preset": get_paper_preset(dataset)}
        yield Job(dataset, "XNNTab", "xnntab.dictionary", seed=seed, parameters=preset)
        yield Job(dataset, "XNNTab, defaults", "xnntab.dictionary", seed=seed)


def make_label_jobs(tables: Names = XNNTAB_DATASETS, seeds: int = 10) -> Jobs:
    """Measure the coverage of the paper's labels, as precision, t and α vary one at a time."""
    labelings: list[dict[str, Any]] = [{}, {"labeller": "search"}]
    labelings += [{"precision": precision} for precision in (0.99, 0.95, 0.9)]
    labelings += [{"t": t} for t in (0.3, 2.0)]
    for dataset in tables:
        preset = get_paper_preset(dataset)
        base = ModelSpec("XNNTab", "xnntab.labels", preset=preset, labellings=[{}])
        specs = [base.make_variant(labellings=labelings), base.make_variant(summed_error=False)]
        specs += [base.make_variant(alpha=alpha) for alpha in (1e-4, 0.1)]
        yield from make_jobs([dataset], specs, fold_count=1, seeds=range(seeds))


def make_concept_jobs(seeds: int = 10) -> Jobs:
    """Test whether a dictionary's features recover the known concepts of a synthetic dataset."""
    paper = ModelSpec("The paper's settings", "xnntab.concepts", preset="adult")
    sparser = paper.make_variant("The paper's, with α = 0.3", alpha=0.3)
    specs = [paper, sparser, ModelSpec("Our defaults", "xnntab.concepts")]
    datasets = ["deliveries-cause", "deliveries-late"]
    return make_jobs(datasets, specs, fold_count=1, seeds=range(seeds))


def make_strict_xnntab_jobs(
    tables: Names = ALL_BINARY_DATASETS, folds: int = N_FOLDS, seed: int = 0
) -> Jobs:
    """Measure the accuracy lost if XNNTab's features are active only where their rules hold."""
    specs = [XNNTAB, XNNTAB.make_variant("XNNTab, strict", strict=True)]
    return make_jobs(tables, specs, folds, [seed])


def make_rules_jobs(tables: Names = RULES_DATASETS, folds: int = N_FOLDS, seed: int = 0) -> Jobs:
    """Compare XNNRules with boosting and with other interpretable models, at several sizes."""
    rulefit = ModelSpec("RuleFit", "readable_peers.rulefit")
    figs = ModelSpec("FIGS", "readable_peers.figs")
    tree = ModelSpec("Decision tree", "readable_peers.tree")
    specs = [
        TUNED_XGBOOST,
        LINEAR_MODEL,
        *(spec.make_variant(max_rules=size) for spec in (rulefit, figs, tree) for size in (10, 50)),
        *(XNNRULES.make_variant(max_rules=size) for size in (5, 10, 20, 50)),
        XNNRULES.make_variant("XNNRules, labels only", teacher=False),
        XNNRULES.make_variant("XNNRules, steps only", slopes=False),
        ModelSpec("XNNRules, taught by trees", "ours.xnnrules_with_trees", network=False),
        ModelSpec("XNNRules, taught by both", "ours.xnnrules_with_trees", network=True),
    ]
    identity_link = XNNRULES.make_variant("XNNRules, always adding", link="identity")
    skope_rules = ModelSpec("skope-rules", "readable_peers.skope")
    for dataset in tables:
        yield from make_jobs([dataset], specs, folds, [seed])
        yield from make_jobs(
            [dataset], [EBM], min(folds, MAX_EBM_FOLDS.get(dataset, folds)), [seed]
        )
        if dataset in RULES_REGRESSIONS:
            yield from make_jobs([dataset], [identity_link], folds, [seed])
        if dataset in ALL_BINARY_DATASETS:
            yield from make_jobs([dataset], [skope_rules], folds, [seed])


def make_unseen_rules_jobs(
    tables: Names = tuple(EVALUATION_DATASETS), folds: int = N_FOLDS, seed: int = 0
) -> Jobs:
    """Compare XNNRules with its main baselines, on datasets not used to choose its defaults."""
    for dataset in tables:
        yield from make_jobs([dataset], [XNNRULES, TUNED_XGBOOST, LINEAR_MODEL], folds, [seed])
        yield from make_jobs(
            [dataset], [EBM], min(folds, MAX_EBM_FOLDS.get(dataset, folds)), [seed]
        )


def make_mask_jobs(tables: Names = MASK_DATASETS, folds: int = N_FOLDS, seed: int = 0) -> Jobs:
    """Compare TabNet, InterpreTabNet, strict masks and pytorch-tabnet, with default parameters."""
    return make_jobs(tables, [TABNET, INTERPRETABNET, STRICT_MASKS, PYTORCH_TABNET], folds, [seed])


def make_synthetic_jobs(tables: Names = tuple(SYNTHETIC_DATASETS), seed: int = 0) -> Jobs:
    """Compare the columns that masks select with the known relevant columns of Syn1 to Syn6."""
    return make_jobs(tables, [TABNET, INTERPRETABNET, STRICT_MASKS], seeds=[seed])


def make_interpretabnet_jobs(
    tables: Names = TABLE_1_DATASETS, trials: int = 0, seeds: int = N_SEEDS, seed: int = 0
) -> Jobs:
    """Reproduce InterpreTabNet's Table 1, with the same search and schedule for every network.

    With `trials=0`, each dataset gets the trial count of its budget.
    """
    # Seeds share a search. With the seed outermost, no job blocks on a search in progress.
    for job_seed, dataset in product(range(seed, seed + seeds), tables):
        budget = SEARCH_BUDGETS.get(dataset, DEFAULT_SEARCH_BUDGET)
        search = {"trials": trials or budget.trial_count}
        network_search = search | {"epochs": budget.epoch_count}
        masks = {"pictures": job_seed == seed}
        specs = [
            *_make_family("ours.tuned_masks", MASK_MODELS, **network_search, **masks),
            *_make_family("torch_peers.black_box", ["TabTransformer", "MLP"], **network_search),
            *_make_family("boosters.booster", ["XGBoost", "LightGBM"], **search),
            INTERPRETABNET.make_variant("InterpreTabNet, Algorithm 1", r_m="search", **masks),
        ]
        yield from make_jobs([dataset], [*specs, STRICT_MASKS, XNNTAB, XNNRULES], seeds=[job_seed])


def _make_family(trainer_id: str, models: Names, **parameters: Any) -> list[ModelSpec]:
    """Make a spec for each value of the trainer's `model` parameter, and name it after that."""
    return [ModelSpec(model, trainer_id, model=model, **parameters) for model in models]


def make_overlap_jobs(
    tables: Names = TABLE_1_DATASETS, seeds: int = N_SEEDS, seed: int = 0
) -> Jobs:
    """Measure accuracy against mask overlap, as r_M, β, the noise and TabNet's λ vary."""
    for dataset in tables:
        epochs = SEARCH_BUDGETS.get(dataset, DEFAULT_SEARCH_BUDGET).epoch_count
        interpretabnet, tabnet = _make_family("ours.varied_masks", MASK_MODELS, epochs=epochs)
        specs = [
            interpretabnet.make_variant(r_m=0, noise=0),
            *(interpretabnet.make_variant(r_m=r_m) for r_m in (10, 100, 1000)),
            interpretabnet.make_variant(max_divergence=None),
            *(interpretabnet.make_variant(beta=beta) for beta in (30, 100)),
            *(interpretabnet.make_variant(noise=noise) for noise in (0.3, 1)),
            *(tabnet.make_variant(sparsity=sparsity) for sparsity in (0.001, 0.01, 0.1)),
        ]
        seed_count = 1 if dataset in LARGE_DATASETS else seeds
        yield from make_jobs([dataset], specs, seeds=range(seed, seed + seed_count))


def make_read_jobs(tables: Names = TABLE_1_DATASETS, seed: int = 0) -> Jobs:
    """Measure the accuracy of strict masks against the number of columns that they may read."""
    specs = [STRICT_MASKS.make_variant(n_steps=count, read_cost=0) for count in (1, 2, 4, 6, 10)]
    return make_jobs(tables, specs, seeds=[seed])


def make_attention_jobs(table: str = "adult", seeds: int = N_SEEDS) -> Jobs:
    """Test how the scale of TabTransformer's initial embeddings makes its attention uniform."""
    base = ModelSpec("TabTransformer", "torch_peers.varied_transformer", epochs=15)
    specs = [base.make_variant(spread=embedding_std) for embedding_std in (0.1, 0.3, 1, 3)]
    return make_jobs([table], specs, seeds=range(seeds))


def make_poker_jobs() -> Jobs:
    """Check our simulated Poker hands against the real dataset."""
    return make_jobs(["poker"], [ModelSpec("The rules of poker", "baselines.poker_rules")])


def make_narration_jobs(language_model: str = "SmolLM2-1.7B-Instruct") -> Jobs:
    """Narrate Table 1's recorded masks with the language model at XNN_LLM_URL."""
    base = ModelSpec(language_model, "narrators.narration", language_model=language_model)
    for record in find_records("interpretabnet"):
        salience = record["details"].get("salience")
        if record["model"] == "InterpreTabNet" and salience:
            yield from make_jobs([record["table"]], [base.make_variant(salience=salience)])


def make_printed_narration_jobs() -> Jobs:
    """Check GPT-4's replies in the copy of the InterpreTabNet paper at XNN_PAPER_TEXT."""
    spec = ModelSpec("GPT-4, in the paper", "narrators.printed")
    return make_jobs(TABLE_1_DATASETS, [spec])


def make_explainer_jobs(
    tables: Names = ("deliveries-late", "syn2", "syn4", "adult"), seeds: int = N_SEEDS
) -> Jobs:
    """Apply the same faithfulness tests to SHAP, LIME, EBM and our models."""
    specs = [
        ModelSpec("XGBoost with SHAP", "explained_peers.tree_shap"),
        ModelSpec("XGBoost with LIME", "explained_peers.lime"),
        ModelSpec("EBM", "explained_peers.ebm"),
        ModelSpec("XNNRules", "explained_ours.xnnrules"),
        ModelSpec("XNNTab", "explained_ours.xnntab", strict=False),
        ModelSpec("XNNTab, strict", "explained_ours.xnntab", strict=True),
        *_make_family("explained_ours.masks", ["TabNet", "InterpreTabNet"]),
        ModelSpec("Strict masks", "explained_ours.masks", model="InterpreTabNet", strict=True),
    ]
    seeded_specs = [spec.make_variant(state=state) for spec, state in product(specs, range(seeds))]
    return make_jobs(tables, seeded_specs, fold_count=1)


def make_speed_jobs(
    tables: Names = ("german-credit", "churn", "adult-full", "covertype"), extras: bool = True
) -> Jobs:
    """Time fitting, predicting and explaining, against other libraries. Keep the machine idle."""
    parallel_ebm = EBM.make_variant(n_jobs=-1)
    tuned_xgboost = TUNED_XGBOOST.make_variant("XGBoost")
    networks = [XNNTAB, INTERPRETABNET, STRICT_MASKS]
    for dataset in tables:
        specs = [XNNRULES, tuned_xgboost, *networks, parallel_ebm, PYTORCH_TABNET]
        if dataset == "covertype":  # on which EBM, tuning and early stopping take hours
            specs = [XNNRULES, ModelSpec("XGBoost", "boosters.default_xgboost"), *networks]
        epochs = 1 if dataset == "covertype" else 5
        # Our TabNet shrinks a batch size that gives under eight batches. It keeps these sizes.
        batches = {"batch_size": {"german-credit": 64, "churn": 768}.get(dataset, 1024)}
        ours = TABNET.make_variant("TabNet, equal epochs", max_epochs=epochs, **batches)
        peer = PYTORCH_TABNET.make_variant("pytorch-tabnet, equal epochs", epochs=epochs, **batches)
        yield from _make_timed_jobs([dataset], [*specs, ours, peer])
    if not extras:
        return

    datasets = ["blastchar", "mushroom", "dry-bean", "california-housing", "bank-marketing"]
    yield from _make_timed_jobs(datasets, [XNNRULES, parallel_ebm])
    wide_layers = {"n_d": 64, "n_a": 64, "n_steps": 5}
    peer_defaults: dict[str, Any] = {"width": 8, "n_steps": 3, "n_shared": 2, "n_independent": 2}
    peer_defaults |= {"max_epochs": 2, "batch_size": 1024, "scaling": "standard"}
    r_m_sweep = [{"r_m": r_m} for r_m in range(8)]
    specs = [
        TABNET.make_variant("TabNet, wide", max_epochs=2, **wide_layers),
        PYTORCH_TABNET.make_variant("pytorch-tabnet, wide", epochs=2, **wide_layers),
        INTERPRETABNET.make_variant("InterpreTabNet, eight r_M", each=r_m_sweep, **peer_defaults),
        PYTORCH_TABNET.make_variant("pytorch-tabnet, eight fits", epochs=2, each=[{}] * 8),
    ]
    yield from _make_timed_jobs(["adult-full"], specs)


def _make_timed_jobs(datasets: list[str], specs: list[ModelSpec]) -> Jobs:
    for dataset, spec in product(datasets, specs):
        parameters = {"trainer": spec.trainer_id, **spec.parameters}
        yield Job(dataset, spec.name, "speed.timed", parameters=parameters)


def make_gpu_jobs(
    tables: Names = ("adult-full", "covertype"), rounds: int = 3, predicted_rows: int = 100_000
) -> Jobs:
    """Time each network's epoch, fit and prediction on a GPU, on the CPU and in pytorch-tabnet."""
    for dataset in tables:
        parameters = {"rounds": rounds, "predicted_rows": predicted_rows}
        # On Covertype, default fits on the CPU or by pytorch-tabnet take minutes each.
        parameters["baseline_fits"] = dataset != "covertype"
        for name in ("TabNet", "InterpreTabNet", "Strict masks", "XNNTab"):
            yield Job(dataset, name, "gpu.time_network", parameters={"network": name, **parameters})


def make_command_jobs() -> Jobs:
    """Measure the time and memory of commands, and time each chapter. Keep the machine idle."""
    return make_jobs(["bank-marketing"], [ModelSpec("Commands", "speed.commands")], fold_count=1)


@dataclass(frozen=True)
class Study:
    """A protocol, and how to run its jobs.

    Attributes:
        protocol: The function that generates the jobs.
        quick_options: Arguments that make the study small and need no download. None if it has no
            quick mode, which also excludes it from `xnn reproduce all`.
        is_timed: Whether jobs run one at a time, each in a new process with every core.
        needs_gpu: Whether it requires a GPU, except in quick mode.
    """

    protocol: Callable[..., Jobs]
    quick_options: dict[str, Any] | None
    is_timed: bool = False
    needs_gpu: bool = False

    def make_jobs(self, *args: Any, **choices: Any) -> list[Job]:
        return list(self.protocol(*args, **choices))


_ADULT_SAMPLE = {"tables": ["adult:1500"]}
_NUMERIC_SAMPLE = {"tables": ["adult:numeric:1500"]}
_QUICK_GPU_OPTIONS = {"tables": ["adult:numeric:500"], "rounds": 1, "predicted_rows": 1000}
STUDIES = {
    "xnntab-performance": Study(make_xnntab_performance_jobs, _ADULT_SAMPLE | {"folds": 1}),
    "xnntab-search": Study(make_search_jobs, _ADULT_SAMPLE | {"trials": 2}),
    "xnntab-dictionaries": Study(make_dictionary_jobs, _NUMERIC_SAMPLE),
    "xnntab-labels": Study(make_label_jobs, {"tables": ["adult:numeric:500"], "seeds": 1}),
    "xnntab-concepts": Study(make_concept_jobs, {"seeds": 1}),
    "xnntab-strict": Study(make_strict_xnntab_jobs, _ADULT_SAMPLE | {"folds": 1}),
    "rules": Study(make_rules_jobs, _NUMERIC_SAMPLE | {"folds": 1}),
    "rules-unseen": Study(make_unseen_rules_jobs, _NUMERIC_SAMPLE | {"folds": 1}),
    "masks": Study(make_mask_jobs, _ADULT_SAMPLE | {"folds": 1}),
    "synthetic": Study(make_synthetic_jobs, {"tables": ["syn1"]}),
    "interpretabnet": Study(make_interpretabnet_jobs, _ADULT_SAMPLE | {"trials": 2, "seeds": 1}),
    "overlap": Study(make_overlap_jobs, _ADULT_SAMPLE | {"seeds": 1}),
    "reads": Study(make_read_jobs, _ADULT_SAMPLE),
    "attention": Study(make_attention_jobs, {"table": "adult:1500", "seeds": 1}),
    "explainers": Study(make_explainer_jobs, {"tables": ["adult:numeric:300"], "seeds": 1}),
    "speed": Study(make_speed_jobs, _NUMERIC_SAMPLE | {"extras": False}, is_timed=True),
    "gpu": Study(make_gpu_jobs, _QUICK_GPU_OPTIONS, is_timed=True, needs_gpu=True),
    # These need an idle machine, a download, a server or the paper, so "all" excludes them.
    "commands": Study(make_command_jobs, None, is_timed=True),
    "poker": Study(make_poker_jobs, None),
    "narrations": Study(make_narration_jobs, None),
    "printed-narrations": Study(make_printed_narration_jobs, None),
}
