"""Settings and parts of a node, without Salt."""

import functools

from _k8s_formula.api import join_tokens
from _k8s_formula.components import plan
from _k8s_formula.core import formats
from _k8s_formula.credentials import secrets_bundle
from _k8s_formula.daemons.sources import sources
from _k8s_formula.host.facts import Facts
from _k8s_formula.mcp import migration
from _k8s_formula.validation import loader
from tests.support.paths import CHECKOUT
from tools import local_files

FILES = local_files.from_tree(CHECKOUT)
MASTERS = {"ctl01": "192.0.2.11"}
bundle = functools.cache(secrets_bundle.generate)


def cluster_half(minion="cmp01.example.org"):
    """What the bundle's cluster.sls gives a minion."""
    return {**bundle()["cluster"], "join_token": join_tokens.derived(bundle()["masters"]["join_key"], minion)}


def shared_bundle():
    """A bundle as the released formula wrote it, with one join token for all workers."""
    masters = {key: value for key, value in bundle()["masters"].items() if key != "join_key"}
    return {"cluster": {**bundle()["cluster"], "join_token": "shared.0123456789abcdef"}, "masters": masters}


def tree(role, overrides=None):
    """The kubernetes branch of a valid master or worker, with overrides merged in."""
    secrets = bundle() if role == "master" else {"cluster": cluster_half()}
    base = {"common": {"version": "1.34.3", "masters": MASTERS}, role: {"enabled": True}, "secrets": secrets}
    return formats.merged(base, overrides or {})


def build(role, overrides=None, **facts):
    name, address = ("ctl01", "192.0.2.11") if role == "master" else ("cmp01", "192.0.2.101")
    facts = Facts(**{"minion_id": f"{name}.example.org", "addresses": (address,), **facts})
    return loader.build({"kubernetes": tree(role, overrides)}, facts)


def overrides_for(pillar, version, facts=None):
    """What k8s_config.migrate returns on a minion with this pillar."""
    return migration.overrides(pillar, version, loader.build(pillar, facts))


def install_daemon(name, folder):
    """Write the files of a module of daemons/ as a node gets them, and return the one to start."""
    for path, text in sources(name, "start.py").items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder / "start.py"


def at(key, value):
    """at("a:b", 1) is {"a": {"b": 1}}."""
    return functools.reduce(lambda inner, name: {name: inner}, reversed(key.split(":")), value)


def written(node):
    """Path -> contents of every file of a valid node."""
    assert node.findings.errors == []
    return {file.path: file.contents for part in plan.summary(node, FILES).values() for file in part.files}
