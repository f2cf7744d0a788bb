"""Strict masks: dynamic feature selection, in which no unread value affects the prediction.

The network reads one column at a time, chosen from those read so far. Its predictor minimizes
cross-entropy on every observation of a trace. Its selector learns, as in Q-learning, each column's
value of information: what reading it gains, now or through later reads.

    V(j | S) = E[ KL(p(y | S + j) ‖ p(y | S)) + DISCOUNT · max(0, max_k V(k | S + j) - read_cost) ]

Departure: this network is ours. The paper's Figure 2 draws one column a step; its masks are soft.
"""

from xnn_lib.tabnet.strict.strict_network import StrictArchitecture, StrictNetwork
from xnn_lib.tabnet.strict.strict_training import make_strict_schedule, strict_loss

__all__ = ["StrictArchitecture", "StrictNetwork", "make_strict_schedule", "strict_loss"]
