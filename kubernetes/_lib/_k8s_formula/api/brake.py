"""Decides which of the objects that are no longer declared are kept until someone confirms their deletion."""

from __future__ import annotations

import os
from typing import Collection, Iterable, Mapping, NamedTuple

from _k8s_formula.api import object_data, pruned_copies
from _k8s_formula.api.object_data import ObjectKey
from _k8s_formula.api.pruned_copies import Copies
from _k8s_formula.core import durations, records
from _k8s_formula.core.parts import Object
from _k8s_formula.core.paths import STATE

RECORD = f"{STATE}/owned/addons.json"
_WRITTEN = "formula:"  # An origin starts with this if the formula wrote the file.


class Brake(NamedTuple):
    """The settings of master:pruning, and where the copies of pruned objects and their key are."""

    brake: bool = True
    limit: int = 10
    keep: str = "168h"
    directory: str = pruned_copies.DIRECTORY
    key_file: str = pruned_copies.KEY_FILE

    def copies(self) -> Copies:
        """Return the copies of pruned objects."""
        return Copies(durations.seconds(self.keep), self.directory, self.key_file)


class Verdict(NamedTuple):
    """Why objects are no longer declared. Those that it does not list are held back only if they are many."""

    asked: Collection[ObjectKey] = ()  # Someone asked for their removal, so they are never held back.
    suspect: Mapping[ObjectKey, str] = {}  # They are held back, for this reason.


class Listed(NamedTuple):
    """The source of a set that is a list. The objects in `switched_off` were taken out of it on purpose."""

    switched_off: Iterable[Object] = ()

    def origins(self) -> dict[ObjectKey, str]:
        """Return nothing, because all objects of a list have the same origin."""
        return {}

    def judge(self, leaving: Collection[ObjectKey], origins: Mapping[ObjectKey, str], empty: bool) -> Verdict:
        """Return why these objects are no longer declared. `empty` says that the set declares no object."""
        asked = {key for item in self.switched_off for key in _possible_keys(item)}
        # A join token that was replaced must stop working at once.
        asked.update(key for key in leaving if key.is_join_token())
        return Verdict(asked, dict.fromkeys(leaving if empty else (), "the whole set would be deleted"))


class Directory(NamedTuple):
    """The source of a set that is a directory. The formula wrote the files in `written`."""

    path: str
    files: Mapping[str, list[Object]]
    written: Collection[str]

    def origins(self) -> dict[ObjectKey, str]:
        """Return the file that declares each object."""
        found = {}
        for file, objects in self.files.items():
            origin = (_WRITTEN if file in self.written else "") + os.path.relpath(file, self.path)
            found.update({key: origin for item in objects for key in _possible_keys(item)})
        return found

    def judge(self, leaving: Collection[ObjectKey], origins: Mapping[ObjectKey, str], empty: bool) -> Verdict:
        """Return why these objects are no longer declared, from what has become of their files."""
        asked, suspect = set(), {}
        deleted: dict[ObjectKey, str] = {}
        blank = [file for file, objects in self.files.items() if not objects]
        folders = {os.path.dirname(file) for file in self.written}
        for key in leaving:
            origin = origins.get(key, "")
            is_ours = origin.startswith(_WRITTEN)
            name = origin[len(_WRITTEN) :] if is_ours else origin
            file = os.path.join(self.path, name)
            # An inventory that records no origins leaves open which file had the object.
            if file in blank or (blank and not origin):
                suspect[key] = f"{file if origin else blank[0]} is empty"
            elif file in self.written and file not in self.files:
                suspect[key] = f"{file} is missing, although its addon is enabled"
            elif is_ours:
                # The formula decides what its own addons consist of, but not what a custom one does.
                if not (name.startswith("custom-") and os.path.dirname(file) in folders):
                    asked.add(key)
            elif not origin:
                asked.add(key)
            elif file not in self.files:
                deleted[key] = file
        return Verdict(asked.union(deleted if len(set(deleted.values())) == 1 else ()), suspect)


def written_files(record: str, overrides: Mapping[str, str | None]) -> set[str]:
    """Return the addon files that the formula wrote, or in a dry run those that it would have written."""
    paths = set((records.load(record, paths=list) or {"paths": []})["paths"])
    return {path for path in paths.union(overrides) if overrides.get(path, "") is not None}


def held_back(
    doomed: Mapping[ObjectKey, Object], verdict: Verdict, before: Mapping[ObjectKey, str], limit: int
) -> dict[ObjectKey, str]:
    """Return those of the `doomed` objects that must wait for a confirmation, each with the reason.

    What was held back `before` stays so, or a later change of the set would release it unnoticed.
    """
    unasked = [key for key in doomed if key not in verdict.asked]
    reasons = {**before, **verdict.suspect}
    held = {key: reasons[key] for key in unasked if key in reasons}
    rest = [key for key in unasked if key not in held]
    for key in rest:
        if len(rest) > limit:
            held[key] = f"more than {limit} objects (master:pruning:limit) would be deleted at once"
        elif key.kind == "StatefulSet" and doomed[key].get("spec", {}).get("volumeClaimTemplates"):
            held[key] = "a StatefulSet with volumes holds data"
    for other in doomed.keys() - held.keys():
        if reason := next((held[key] for key in sorted(held) if pruned_copies.needs(key, other)), None):
            held[other] = reason
    return held


def explain(set_name: str, held: Mapping[ObjectKey, str]) -> list[str]:
    """Return one message for each reason, which lists the objects and says how to go on."""
    return [
        f"Pruning of the set {set_name} is held back, because {reason}: "
        f"{', '.join(sorted(str(key) for key in held if held[key] == reason))}. "
        "To keep these objects, declare them again. "
        f"To delete them, run `salt-call k8s_cluster.prune {set_name}` on a master. "
        "Setting master:pruning:brake to false turns this check off."
        for reason in sorted(set(held.values()))
    ]


def _possible_keys(item: Object) -> set[ObjectKey]:
    """Only the server knows whether an object's kind has a namespace."""
    return {object_data.key_of(item, namespaced) for namespaced in (True, False)}
