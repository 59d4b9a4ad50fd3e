"""Takes the files of a secrets bundle to the next phase of a rotation, on the salt master."""

from __future__ import annotations

import os
from typing import Any, Sequence

from _k8s_formula.core.errors import Refused
from _k8s_formula.credentials import secrets_bundle
from _k8s_formula.operations import bundle_files, survey
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.options import each
from _k8s_formula.operations.rotation import phases
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key, Section


class Choices(Section):
    """The options that k8s.rotate and k8s_pki.rotate share."""

    only = Key(each(t.one_of(*phases.CREDENTIALS)), "The credentials to rotate. The default is all.", [])
    back = Key(t.boolean, "Whether to go back to the former credentials.", False)


def check(
    directory: str, ca_digest: str, phase: str, only: Sequence[str], ca: str | None, back: bool
) -> Changes:
    """Refuse unless the directory holds the bundle that the nodes have, and that can be rotated as asked."""
    bundle_files.require_writable(directory)
    bundle = {
        name: bundle_files.read(directory, name, field)[1] for name, field in bundle_files.HALVES.items()
    }
    if survey.ca_digest(bundle["cluster"]["ca_crt"]) != ca_digest:
        raise Refused(
            f"The bundle in {directory} is not this cluster's: it has another CA than the nodes' pillar."
        )
    if phases.phase_of(bundle) != phase:
        raise Refused(
            f"The bundle in {directory} is in the phase {phases.phase_of(bundle)}, but the nodes' pillar "
            f"is in the phase {phase}. Give the directory from which the salt master reads that pillar."
        )
    if phase == phases.DONE:
        phases.advanced(bundle, back, only, secrets_bundle.read_ca(ca) if ca else {})
    elif only:
        rotating = bundle["cluster"]["rotation"]["of"]
        has_keys = bundle["masters"].get("encryption_keys")
        if {name for name in only if name != "encryption_key" or has_keys} != set(rotating):
            raise Refused(
                f"A rotation of {', '.join(rotating)} is under way; finish it without the option only."
            )
    return {}


def advance(
    directory: str, only: Sequence[str], ca: str | None, back: bool, to: str | None
) -> dict[str, Any]:
    """Bring the bundle to its next phase, which must be `to` if given. Do nothing if it is in `to`."""
    bundle, result = bundle_files.read_both(directory), {}
    if to != phases.phase_of(bundle):
        new = phases.advanced(bundle, back, only, secrets_bundle.read_ca(ca) if ca else {})
        if to not in (None, phases.phase_of(new)):
            raise Refused(
                f"The bundle in {directory} is in the phase {phases.phase_of(bundle)}, "
                f"and the phase {to} does not follow that."
            )
        keys = bundle["masters"].get("encryption_keys")
        if phases.phase_of(new) == "drop" and keys != new["masters"].get("encryption_keys"):
            path = os.path.realpath(bundle_files.paths(directory)["masters"])
            result["former keys"] = bundle_files.keep_copy(path, {"encryption_keys": keys[1:]})
        bundle_files.save_both(directory, new)
        bundle = new
    return {"phase": phases.phase_of(bundle), **result}
