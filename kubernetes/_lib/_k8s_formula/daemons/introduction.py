"""Asks the masters to accept a worker's join token, for as long as its kubelet has no certificate."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypedDict

import yaml

from _k8s_formula.api import join_tokens
from _k8s_formula.api.backoff import jittered
from _k8s_formula.api.client import ApiError, Client

_SECONDS = 2
_JOINED_SECONDS = 10


class JoinConfig(TypedDict):
    """What the node agent needs to introduce its node."""

    minion: str
    bootstrap: str  # the kubeconfig with the join token
    kubeconfig: str  # kube-proxy's
    certificate: str  # the kubelet's


def require_valid_token(bootstrap: Client, proxy: Client, minion: str) -> None:
    """Raise ApiError unless the join token logs in. If the API server does not know it, ask for it first."""
    try:
        bootstrap.request("GET", "/version", timeout=_SECONDS)
    except ApiError as error:
        if error.status == 401:
            (user,) = yaml.safe_load(Path(bootstrap.kubeconfig).read_text())["users"]
            join_tokens.introduce(proxy, minion, user["user"]["token"][:6])
        raise


def step(config: JoinConfig, bootstrap: Client, proxy: Client) -> float:
    """Introduce the node if it needs that, and return the seconds until the next look."""
    if os.path.exists(config["certificate"]):
        return _JOINED_SECONDS
    try:
        require_valid_token(bootstrap, proxy, config["minion"])
    except ApiError:  # A worker may be up long before its masters.
        return jittered(_SECONDS)
    return _JOINED_SECONDS
