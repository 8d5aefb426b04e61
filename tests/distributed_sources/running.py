"""A pytest plugin: one Dask cluster and one Spark session per run, both on loopback.

Tests that use them are marked ``xdist_group``, so that one pytest worker starts each.
With ``TEST_SPARK=connect``, every test of Spark goes through a Spark Connect server.
"""

import contextlib
import importlib.util
import logging
import os
import shutil
import signal
import sys
import threading
import warnings
from pathlib import Path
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
    if has_connect_server():
        settings["spark.plugins"] = "org.apache.spark.sql.connect.SparkConnectPlugin"
        settings["spark.connect.grpc.binding.address"] = LOOPBACK
        settings["spark.connect.grpc.binding.port"] = "0"  # any that is free
    on_interrupt = signal.getsignal(signal.SIGINT)
    with (
        mock.patch.dict(os.environ, SPARK_LOCAL_IP=LOOPBACK, PYSPARK_PYTHON=sys.executable),
        without_pysparks_warnings(),
    ):
        session = SparkSession.builder.config(map=settings).getOrCreate()
    signal.signal(signal.SIGINT, on_interrupt)  # Spark installs a handler of its own
    java = session.sparkContext._gateway.proc
    yield session
    session.stop()
    java.stdin.close()  # its sign to exit
    java.wait(60)


def has_connect_server():
    """pyspark comes with one from version 4 on."""
    import pyspark

    return any(Path(pyspark.__file__).parent.glob("jars/spark-connect_*.jar"))


@contextlib.contextmanager
def without_pysparks_warnings():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        warnings.filterwarnings("ignore", "distutils Version classes")  # this and the next: 3.5
        warnings.filterwarnings("ignore", "unclosed <socket", ResourceWarning)
        yield


@pytest.fixture(scope="session")
def connect_address(spark_session):
    """Of the Spark Connect server that runs in the session's Java process."""
    if not has_connect_server():
        pytest.skip("this pyspark has no Spark Connect server")
    need("grpcio", importlib.util.find_spec("grpc"))
    service = getattr(
        spark_session._jvm, "org.apache.spark.sql.connect.service.SparkConnectService$"
    )
    return f"sc://{LOOPBACK}:{getattr(service, 'MODULE$').localPort()}"


@pytest.fixture(scope="session")
def connect_session(connect_address):
    with mock.patch.dict(os.environ), without_pysparks_warnings():
        from pyspark.sql.connect.session import SparkSession

        session = SparkSession.builder.remote(connect_address).create()
    yield session
    with mock.patch.dict(os.environ):
        session.stop()


@pytest.fixture
def spark_connect(connect_address, connect_session, monkeypatch):
    """As on a client's machine, there is no Java to be reached but through the server."""
    monkeypatch.setenv("SPARK_REMOTE", connect_address)
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    monkeypatch.setattr("pyspark.SparkContext._active_spark_context", None)
    monkeypatch.setattr("pyspark.sql.SparkSession._instantiatedSession", None)
    with without_pysparks_warnings():
        yield connect_session


@pytest.fixture
def spark(request, spark_session):
    connect = {"classic": False, "connect": True}[os.environ.get("TEST_SPARK", "classic")]
    with without_pysparks_warnings():
        yield request.getfixturevalue("spark_connect") if connect else spark_session


@pytest.fixture
def to_spark(spark, tmp_path_factory):
    """Makes one partition of an Arrow table, by way of a file, since Spark 3.5 takes no tables."""
    import pyarrow.parquet

    def convert(table):
        path = tmp_path_factory.mktemp("table") / "rows.parquet"
        for k, column in enumerate(table.columns):  # before 26, pyarrow cannot write a null vector
            if pyarrow.types.is_fixed_size_list(column.type):
                lists = pyarrow.array(column.to_pylist(), pyarrow.list_(column.type.value_type))
                table = table.set_column(k, table.column_names[k], lists)
        pyarrow.parquet.write_table(
            table.rename_columns([f"c{k}" for k in range(table.shape[1])]), path
        )
        return spark.read.parquet(str(path)).toDF(*table.column_names)

    return convert
