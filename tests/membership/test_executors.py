import os
import time
from concurrent.futures import BrokenExecutor

import numpy as np
import psutil
import pytest
import samples
from sklearn.ensemble import RandomForestClassifier

import adversarium as adv


def references(**options):
    def train(x, y, seed):  # it draws from NumPy's global generator
        return RandomForestClassifier(3).fit(x, y)

    found = adv.membership.train_references(train, *samples.problem(), n=4, **options)
    return np.stack([found.log_odds, found.inside])


def test_local_processes_give_what_one_does_and_outlive_a_death():
    with adv.open_executor(2) as executor:
        with pytest.raises(BrokenExecutor, match="died"):
            executor.submit(os._exit, 1).result()
        assert np.array_equal(references(executor=executor), references())


def test_leaving_the_block_ends_unfinished_work():
    with adv.open_executor(1) as executor:
        worker = psutil.Process(executor.submit(os.getpid).result())
        running, waiting = (executor.submit(time.sleep, 3600) for _ in range(2))
    assert waiting.cancelled()
    assert running.cancelled() or running.exception()
    assert not worker.is_running()


def test_the_threads_of_a_dask_worker_give_the_same_references(tmp_path):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=3, processes=False, protocol="tcp", **options
        ) as cluster,
        adv.open_executor(scheduler=cluster.scheduler_address) as executor,
    ):
        assert np.array_equal(references(executor=executor), references())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"workers": 0}, "at least 1"), ({"workers": 2, "scheduler": "x"}, "Both")],
)
def test_bad_options(options, message):
    with pytest.raises(adv.InputError, match=message), adv.open_executor(**options):
        pass
