"""Takes a secrets bundle through the phases of a rotation.

Each credential has a value in use, and during a rotation one on standby, which the cluster also accepts:

    trust      The new value is on standby.
    reissue    The two have changed places.
    drop       The one on standby is gone.

To go back, the phase `revert` makes them change places once more, and `drop` then removes the new value.
"""

from __future__ import annotations

import copy
import time
from typing import Any, Mapping, Sequence

from _k8s_formula.core.errors import Refused
from _k8s_formula.credentials import pki, secrets_bundle

DONE = "done"
# The keys of the bundle that each credential consists of.
_KEYS = {
    "ca": ("ca_crt", "ca_chain", "ca_key", "ca_cross_crt", "kubelet_ca_crt", "kubelet_ca_key"),
    "etcd_ca": ("etcd_ca_crt", "etcd_ca_key"),
    "front_proxy_ca": ("front_proxy_ca_crt", "front_proxy_ca_key"),
    "service_account_key": ("service_account_key",),
    "encryption_key": (),  # The list of keys has the one on standby in second place.
    "join_token": ("join_key", "join_token"),  # An older bundle has one token for all, and no key.
    "kube_proxy_token": ("kube_proxy_token",),
}
CREDENTIALS = tuple(_KEYS)
_IN_CLUSTER_HALF = ("ca_crt", "ca_chain", "kubelet_ca_crt", "join_token", "kube_proxy_token")
_FOLLOWS = {DONE: "trust", "trust": "reissue", "reissue": "drop", "revert": "drop", "drop": DONE}
_FOLLOWS_BACK = {"trust": "drop", "reissue": "revert", "revert": "drop"}


def phase_of(bundle: Mapping[str, Any]) -> str:
    """Return the phase that a bundle is in."""
    return str((bundle["cluster"].get("rotation") or {}).get("phase", DONE))


def following(phase: str, back: bool) -> str:
    """Return the phase after this one."""
    if back and phase not in _FOLLOWS_BACK:
        cause = (
            "no rotation is under way"
            if phase == DONE
            else "the last phase has begun; finish it without back"
        )
        raise Refused(f"The rotation cannot go back, because {cause}.")
    return (_FOLLOWS_BACK if back else _FOLLOWS)[phase]


def advanced(
    bundle: Mapping[str, Any], back: bool, names: Sequence[str], own_ca: Mapping[str, str]
) -> dict[str, Any]:
    """Return the bundle in its next phase. `names` and `own_ca` count only when a rotation begins."""
    result: dict[str, Any] = copy.deepcopy(dict(bundle))
    cluster, masters = result["cluster"], result["masters"]
    from_mcp = (cluster.get("rotation") or {}).get("from_mcp")
    if back and from_mcp:
        raise Refused("The move from MCP's certificates cannot go back.")
    phase = following(phase_of(bundle), back)
    if phase == "trust":
        _require_no_lost_issuer(result, names, own_ca)
        _begin(result, names or CREDENTIALS, own_ca)
    rotation = cluster["rotation"]
    if phase in ("reissue", "revert"):
        if not from_mcp:  # There, the nodes themselves know which of the two is in use.
            _change_places(result)
        rotation["since"] = int(time.time())
        rotation["signing_key_id"] = pki.key_id(masters["service_account_key"])
    if phase == "drop":
        masters.pop("standby", None)
        if "encryption_key" in rotation["of"]:
            del masters["encryption_keys"][1:]
    rotation["phase"] = phase
    for key in ("ca_crt", "ca_chain"):  # Workers must trust both CAs too.
        rotation[f"standby_{key}"] = masters.get("standby", {}).get(key)
    cluster["rotation"] = None if phase == DONE else _without_none(rotation)
    return {"cluster": _without_none(cluster), "masters": _without_none(masters)}


def leaving_mcp(bundle: Mapping[str, Any], ca: Mapping[str, str], server_key: str) -> dict[str, Any]:
    """Return the bundle in the phase `trust` of a move from MCP, whose server key signs its tokens."""
    if phase_of(bundle) != DONE:
        raise Refused("A rotation is under way already.")
    cluster, masters = bundle["cluster"], bundle["masters"]
    names = [
        "ca",
        "service_account_key",
        *(["encryption_key"] if len(masters["encryption_keys"]) == 1 else []),
    ]
    rotation = {"phase": "trust", "of": names, "from_mcp": True, "standby_ca_crt": ca["ca_crt"]}
    return {
        "cluster": {**cluster, "rotation": rotation},
        "masters": {
            **masters,
            "ca_cross_crt": pki.cross_signed(cluster["ca_crt"], ca["ca_crt"], ca["ca_key"]),
            "standby": {"ca_crt": ca["ca_crt"], "service_account_key": server_key},
        },
    }


def _require_no_lost_issuer(
    bundle: Mapping[str, Any], only: Sequence[str], own_ca: Mapping[str, str]
) -> None:
    """Refuse to replace a company's intermediate CA by a self-signed one. An adopted one has no chain."""
    cluster, masters = bundle["cluster"], bundle["masters"]
    is_issued = cluster.get("ca_chain") or pki.is_intermediate(cluster["ca_crt"])
    if "ca" in (only or CREDENTIALS) and is_issued and not own_ca:
        raise Refused("The cluster's CA is an intermediate CA, so give its replacement in the option ca.")
    for name in () if only else ("etcd_ca", "front_proxy_ca"):
        if pki.is_intermediate(masters[f"{name}_crt"]):
            raise Refused(
                f"The {name} is an intermediate of another CA, and a self-signed one would replace it. "
                f"List what to rotate in the option only, with {name} if you want that."
            )


def _begin(bundle: dict[str, Any], names: Sequence[str], own_ca: Mapping[str, str]) -> None:
    cluster, masters = bundle["cluster"], bundle["masters"]
    if own_ca and "ca" not in names:
        raise Refused("A new CA is given, but ca is not among the credentials to rotate.")
    generated = secrets_bundle.generate(own_ca, suffix=time.strftime("-%Y%m%d%H%M%S", time.gmtime()))
    new = {**generated["cluster"], **generated["masters"]}
    if new["ca_key"] == masters["ca_key"]:
        raise Refused("The new CA has the key of the one in use.")
    new["ca_cross_crt"] = pki.cross_signed(new["ca_crt"], cluster["ca_crt"], masters["ca_key"])
    keys = masters.get("encryption_keys") or []
    if "encryption_key" in names and len(keys) > 1:
        raise Refused("The bundle has several encryption keys; end that rotation with k8s_pki.retire_keys.")
    names = [name for name in CREDENTIALS if name in names and (keys or name != "encryption_key")]
    if "encryption_key" in names:
        keys.append(secrets_bundle.next_encryption_key(keys))
    masters["standby"] = {key: new[key] for name in names for key in _KEYS[name] if key in new}
    cluster["rotation"] = {"of": names}


def _change_places(bundle: dict[str, Any]) -> None:
    masters, names = bundle["masters"], bundle["cluster"]["rotation"]["of"]
    standby = masters.get("standby") or {}
    for key in (key for name in names for key in _KEYS[name]):
        half = bundle["cluster"] if key in _IN_CLUSTER_HALF else masters
        half[key], standby[key] = standby.get(key), half.get(key)
    masters["standby"] = _without_none(standby)
    if "encryption_key" in names:
        masters["encryption_keys"].reverse()


def _without_none(half: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in half.items() if value is not None}
