import inspect
import sys

import pytest

from xnn_lib.studies.jobs import find_records, get_record_key
from xnn_lib.studies.protocols import STUDIES
from xnn_lib.studies.trainer_registry import TRAINER_PATHS, get_trainer_path, import_trainer

skip_on_macos = pytest.mark.skipif(sys.platform == "darwin", reason="imports torch and XGBoost")


@skip_on_macos
@pytest.mark.parametrize("trainer_id", TRAINER_PATHS)
def test_import_trainer_returns_trainer_function(trainer_id):
    assert list(inspect.signature(import_trainer(trainer_id)).parameters)[:2] == ["split", "seed"]


@pytest.mark.parametrize("study", STUDIES)
def test_shipped_records_resolve_to_trainers_of_their_jobs(study):
    trainer_ids = {job.key: job.trainer_id for job in STUDIES[study].make_jobs()}
    for record in find_records(study):
        expected = get_trainer_path(trainer_ids[get_record_key(record)])
        assert get_trainer_path(record["trainer"]) == expected


@skip_on_macos
@pytest.mark.parametrize("study", STUDIES)
def test_trainers_accept_parameters_of_their_jobs(study):
    for job in STUDIES[study].make_jobs():
        inspect.signature(import_trainer(job.trainer_id)).bind(None, job.seed, **job.parameters)
