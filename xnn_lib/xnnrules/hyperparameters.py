"""The fixed hyperparameters of XNNRules, which were tuned on the development datasets.

R² below is the teacher's out-of-fold R² on a regression target, and 0 for classification.
"""

from typing import NamedTuple

# Training data and distillation
MAX_TRAINING_ROW_COUNT = 100_000  # a larger table is sampled: a short list needs far fewer rows
LABEL_WEIGHT = 0.3  # of the label in a row's target; the teacher's prediction has the rest
LABEL_WEIGHT_PER_R2 = 0.35  # added to LABEL_WEIGHT, times R²
AUGMENTED_ROW_COUNT = 12_000  # a smaller table is augmented to this size with synthetic rows
MAX_SYNTHETIC_RATIO = 10  # of synthetic rows to real rows
SWAP_PROBABILITY = 0.25  # that a value in a synthetic row is taken from another row
MIN_NOISE_FRACTION = 0.01  # of a regression target's variance

# Regression targets
MIN_LOG_LINK_SKEWNESS = 0.9  # link="auto" chooses "log" above this trimmed skewness
CLIP_RANK = 5  # the search clips targets relative to the fifth most extreme one at each end,
CLIP_DISTANCE_RATIO = 1.5  # at this multiple of its distance from the median
LARGE_EXPOSURE_QUANTILE = 0.8  # above it, a target is compared with the others as a rate
MAX_EXPOSURE_RATIO = 5.0  # of a row's weight to the median weight, in the dispersion estimate
RESIDUAL_OUTLIER_RATIO = 3.0  # a teacher residual this many times as far out as the next is clipped

# A term's complexity: the sum over its factors, times any of the multipliers that apply
STEP_COMPLEXITY = 1.0
SLOPE_COMPLEXITY = 1.25
DIGIT_COMPLEXITY = 0.04  # for each significant digit of a threshold after the first
INTERVAL_MULTIPLIER = 2.5  # for a step with two thresholds, one of which must oppose the trend
JOINT_MULTIPLIER = 2.5  # for a joint term: one with factors on several columns
COVERAGE_MULTIPLIER = 40.0  # added to JOINT_MULTIPLIER, times the squared fraction of rows covered
REVERSAL_MULTIPLIER = 4.0  # for a term that opposes the trend of its column's effect

# The penalty rate. A term's penalty, in units of summed loss, is its complexity times this rate.
MIN_PENALTY_RATE = 0.25
PENALTY_RATE_PER_ROW = 3.5e-5  # times the row count: another lower bound
LOW_NOISE_PENALTY_RATE = 3.0  # times R² squared
LOW_NOISE_ROW_COUNT = 10_000  # below it, that rate falls with the square root of the row count
RELAXED_PENALTY_RATE = 0.1  # replaces that rate if the first rounds select enough joint terms
HIGH_PENALTY_ROUND_COUNT = 12
MIN_JOINT_TERM_COUNT = 6  # for the relaxed rate
NO_TEACHER_PENALTY_RATE = 3.0  # labels are noisier than teacher targets, and would be overfitted
HARD_LABEL_PENALTY_RATE = 5.0  # for the list on hard labels that competes with the distilled one
FULL_BUDGET_GAIN_FRACTION = 0.05  # with max_rules terms, the rate is this much of the weakest gain

# Which terms are admissible. The residual is the variance of a term that the others do not explain.
DEFAULT_MIN_SUPPORT = 10
MIN_RESIDUAL_FRACTION = 0.02  # of the term's variance
MIN_JOINT_RESIDUAL_FRACTION = 0.2  # in regression, where nearly cancelling terms would be chosen
MIN_RESIDUAL_SUPPORT = 0.3  # the residual, as a fraction of min_support rows
MAX_RETAINED_FRACTION = 0.995  # a factor that retains more of a term's support is redundant
RIDGE_STRENGTH = 2.0


class SearchConfig(NamedTuple):
    round_count: int
    final_round_count: int  # after terms are merged
    patience: int  # consecutive rounds of negligible gain, after which an output stops early
    restart_count: int  # random restarts in each round


# The search. A regression target has more detail to fit.
CLASSIFICATION_SCHEDULE = SearchConfig(13, final_round_count=1, patience=2, restart_count=4)
REGRESSION_SCHEDULE = SearchConfig(34, final_round_count=2, patience=5, restart_count=14)
EXTENDED_TERM_COUNT = 12  # selected terms in each round that are tried with another factor
MUTATED_TERM_COUNT = 30  # selected terms in each round that are tried with a factor changed
SHORTLIST_SIZE = 70  # candidates that are compared with each other
MAX_MOVE_COUNT = 20  # in each round; after more, the quadratic approximation is inaccurate
MAX_MERGE_RESIDUAL_FRACTION = 0.1  # a candidate with a smaller residual may replace several terms
HARD_LABEL_LOSS_MARGIN = 1.0  # in summed loss, by which the hard-label list must beat the teacher
PRUNING_LOSS_TOLERANCE = 0.002  # relative to the best validation loss

# Prediction intervals
DEGREES_OF_FREEDOM_PER_TERM = 3.0  # for the optimism of the training errors
