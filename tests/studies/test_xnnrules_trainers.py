from unittest.mock import Mock

import pytest

from xnn_lib.studies import xnnrules_trainers
from xnn_lib.studies.splits import make_split


def test_teacher_ablation_overrides_default_teacher(monkeypatch):
    """The override is of a private method, so a rename there would silently disable it."""
    monkeypatch.setattr(xnnrules_trainers, "BoostedTeacher", Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        xnnrules_trainers.train_teacher_ablation(make_split("adult:400", 0, 0), 0, network=False)
