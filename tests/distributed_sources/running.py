"""A pytest plugin: one Dask cluster and one Spark session per run, both on loopback.

Tests that use them are marked ``xdist_group``, so that one pytest worker starts each.
"""

import importlib.util
import logging
import os
import shutil
import signal
import sys
import threading
import warnings
from unittest import mock

import pytest

LOOPBACK = "127.0.0.1"


def need(what, present):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="session")
def dask_cluster(tmp_path_factory):
    """A client of two worker processes."""
    need("distributed", importlib.util.find_spec("distributed"))
    from distributed import Client, LocalCluster

    with mock.patch.dict(os.environ):  # starting a worker sets OMP_NUM_THREADS here too
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=None,
            # Even without a dashboard the scheduler takes port 8787, and warns if it is in use.
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
            silence_logs=logging.CRITICAL,
        )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(dask_cluster):
    """The cluster, as this test's scheduler."""
    deadline = threading.Timer(300, dask_cluster.close)  # Dask waits for lost workers forever
    deadline.start()
    with mock.patch.dict(os.environ), dask_cluster.as_current():
        yield dask_cluster
    deadline.cancel()


@pytest.fixture(scope="session")
def spark_session(tmp_path_factory):
    need("pyspark", importlib.util.find_spec("pyspark"))
    need("Java", shutil.which("java") or os.environ.get("JAVA_HOME"))
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": "local[2]",
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # short run
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "64",  # several batches per partition
        "spark.sql.session.timeZone": "Asia/Kolkata",  # which must not matter
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark")),
    }
    on_interrupt = signal.getsignal(signal.SIGINT)
    with mock.patch.dict(os.environ, SPARK_LOCAL_IP=LOOPBACK, PYSPARK_PYTHON=sys.executable):
        session = SparkSession.builder.config(map=settings).getOrCreate()
    signal.signal(signal.SIGINT, on_interrupt)  # Spark installs a handler of its own
    java = session.sparkContext._gateway.proc
    yield session
    session.stop()
    java.stdin.close()  # its sign to exit
    java.wait(60)


@pytest.fixture
def spark(spark_session):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        yield spark_session
