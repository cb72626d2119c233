"""Connects to the user's Dask cluster and uses it as a joblib backend."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from joblib import parallel_config
lazy from distributed import Client

from wearer.services.evaluation.cache import compute_code_version
from wearer_models.core.errors import WearerError

_CONNECT_TIMEOUT_S = 10


@contextmanager
def connect_cluster(address: str) -> Iterator[Any]:
    """Yield a client of the scheduler at `address`, after checking that its workers have this code version."""
    try:
        client: Any = Client(address, timeout=_CONNECT_TIMEOUT_S)  # type: ignore[no-untyped-call]
    except ImportError:
        raise WearerError("--scheduler needs Dask; install Wearer with its extra `cluster`") from None
    except (OSError, ValueError) as error:
        raise WearerError(f"cannot connect to a Dask scheduler at {address} ({error})") from None
    with client:
        if not client.nthreads():
            raise WearerError(f"the Dask scheduler at {address} has no workers")
        try:
            worker_versions = set(client.run(compute_code_version).values())
        except ImportError:
            worker_versions = set()
        if worker_versions != {compute_code_version()}:
            raise WearerError("every Dask worker needs the same Wearer, numpy and scikit-learn as this machine")
        yield client


@contextmanager
def use_cluster_backend(client: Any) -> Iterator[None]:
    with parallel_config("dask", client=client), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
