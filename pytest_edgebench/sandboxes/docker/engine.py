"""Engine calls that hold up when the engine is slow or drops a request."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker
import docker.errors
import urllib3.exceptions

from pytest_edgebench.errors import SandboxError

API_TIMEOUT_S = 60
ATTEMPTS = 3
# The errors of `requests`, which the SDK lets through, are OSErrors.
ENGINE_ERRORS = (docker.errors.DockerException, urllib3.exceptions.HTTPError, OSError)


@contextmanager
def engine_errors(purpose: str) -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        reason = getattr(error, "explanation", None) or error
        raise SandboxError(f"Docker could not {purpose}: {reason}") from error


def connect() -> docker.DockerClient:
    try:
        return docker.from_env(timeout=API_TIMEOUT_S, max_pool_size=32)
    except ENGINE_ERRORS as error:
        raise SandboxError("no Docker engine answers: start one, or set DOCKER_HOST") from error


def create_container(api: docker.APIClient, name: str, **config: Any) -> None:
    """A request that timed out may still have worked. The name keeps a retry from doubling it."""
    for attempt in range(1, ATTEMPTS + 1):
        try:
            api.create_container(name=name, use_config_proxy=False, **config)
        except docker.errors.APIError as error:
            if error.status_code == 409 and attempt > 1:
                _wait_until(api, name, exists=True)
            elif error.is_server_error() and attempt < ATTEMPTS:
                continue
            else:
                raise
        except ENGINE_ERRORS:
            if attempt < ATTEMPTS:
                continue
            raise
        return


def start_container(api: docker.APIClient, name: str) -> None:
    """A busy engine may outlast a request's timeout. Starting twice does no harm."""
    for attempt in range(1, ATTEMPTS + 1):
        try:
            api.start(name)
            return
        except docker.errors.APIError:
            raise
        except ENGINE_ERRORS:
            if attempt == ATTEMPTS:
                raise


def remove_container(api: docker.APIClient, name: str) -> None:
    """Kills it at once. Asking politely would cost ten seconds and save nothing."""
    try:
        api.remove_container(name, force=True, v=True)
    except docker.errors.NotFound:
        pass
    except docker.errors.APIError as error:
        if error.status_code != 409:  # it is being removed already
            raise
        _wait_until(api, name, exists=False)


def _wait_until(api: docker.APIClient, name: str, *, exists: bool) -> None:
    deadline = time.monotonic() + API_TIMEOUT_S
    while time.monotonic() < deadline:
        try:
            api.inspect_container(name)
            found = True
        except docker.errors.NotFound:
            found = False
        if found == exists:
            return
        time.sleep(0.02)
    raise TimeoutError(f"container {name} was never {'created' if exists else 'removed'}")
