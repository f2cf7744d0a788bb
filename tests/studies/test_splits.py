import numpy as np
import pytest

from xnn_lib.studies.splits import make_split
from xnn_lib.studies.study_datasets import name_file_dataset

ADULT_ROW_COUNT = 32_561


def get_row_indices(split):
    return [split.X_train.index, split.X_val.index, split.X_test.index]


def test_make_split_tests_each_row_in_one_fold():
    test_indices = [make_split("adult", fold, 0).X_test.index for fold in range(5)]
    assert sorted(np.concatenate(test_indices)) == list(range(ADULT_ROW_COUNT))


@pytest.mark.parametrize("fold", [0, None])
def test_make_split_partitions_rows(fold):
    indices = get_row_indices(make_split("adult", fold, 0))
    assert sorted(np.concatenate(indices)) == list(range(ADULT_ROW_COUNT))


@pytest.mark.parametrize("fold, expected", [(0, [0.65, 0.15, 0.2]), (None, [0.8, 0.1, 0.1])])
def test_make_split_uses_fractions_of_papers(fold, expected):
    indices = get_row_indices(make_split("adult", fold, 0))
    assert [len(index) / ADULT_ROW_COUNT for index in indices] == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("fold", [0, None])
def test_make_split_stratifies_classes(fold):
    split = make_split("adult", fold, 0)
    assert split.y_test.mean() == pytest.approx(split.y_train.mean(), abs=0.002)


@pytest.mark.parametrize("fold", [None, 0, 4])
def test_make_split_keeps_each_group_in_one_part(customer_csv, fold):
    split = make_split(name_file_dataset(str(customer_csv), "status"), fold, 0)
    customer_counts = [len(set(index // 2)) for index in get_row_indices(split)]
    assert sum(customer_counts) == 200
    assert min(customer_counts) > 10
