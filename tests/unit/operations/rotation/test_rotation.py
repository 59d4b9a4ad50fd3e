"""The phases of a bundle, and what a node accepts in each."""

import copy
import functools
import json
import re

import pytest
import yaml
from cryptography import x509

from _k8s_formula.core.errors import Refused
from _k8s_formula.credentials import pki, pki_paths, secrets_bundle, trust
from _k8s_formula.functions import pki as k8s_pki
from _k8s_formula.operations import bundle_files
from _k8s_formula.operations.rotation import phases
from tests.support.nodes import build, bundle, shared_bundle, written
from tests.support.running_node import keys, on

CA = "/etc/kubernetes/ssl/ca-kubernetes.crt"


def walk(*steps, names=()):
    """The bundle at the start, and after each step, which is true if it goes back."""
    found = [copy.deepcopy(bundle())]
    for back in steps:
        found.append(phases.advanced(found[-1], back, names, {}))
    return found


@pytest.fixture(scope="module")
def stages():
    return dict(zip(("before", "trust", "reissue", "drop", "done"), walk(*[False] * 4), strict=True))


def overrides(stage):
    return {"secrets": {name: {**dict.fromkeys(bundle()[name]), **half} for name, half in stage.items()}}


def test_nothing_of_the_former_bundle_is_left(stages):
    before, done = stages["before"], stages["done"]
    same = [key for name, half in before.items() for key, value in half.items() if done[name][key] == value]
    assert same == ["format"]
    assert "rotation" not in done["cluster"]
    assert "PRIVATE" not in json.dumps([stage["cluster"] for stage in stages.values()])


@pytest.mark.parametrize("steps", [(False, True, False), (False, False, True, True, False)])
def test_going_back_gives_the_former_bundle(steps):
    assert walk(*steps)[-1] == bundle()


@pytest.mark.parametrize("steps", [(True,), (False, False, False, True)])
def test_there_is_no_way_back_before_the_first_phase_or_from_the_last(steps):
    with pytest.raises(Refused, match="cannot go back"):
        walk(*steps)


def test_only_what_is_named_changes():
    done = walk(*[False] * 4, names=["join_token"])[-1]
    assert done["cluster"] == bundle()["cluster"]
    assert [key for key, value in done["masters"].items() if value != bundle()["masters"][key]] == [
        "join_key"
    ]


def test_a_shared_join_token_works_until_the_last_phase_and_comes_back_with_back():
    def accepted(stage):
        node = build("master", overrides(stage))
        return len(trust.source(node).bootstrap_tokens()) - 1, len(secrets_bundle.join_keys(node))

    found = [shared_bundle()]
    for _ in range(4):
        found.append(phases.advanced(found[-1], False, ["join_token"], {}))
    assert list(map(accepted, found)) == [(1, 0), (1, 1), (1, 1), (0, 1), (0, 1)]
    assert (
        functools.reduce(
            lambda stage, back: phases.advanced(stage, back, [], {}), (True, False, False), found[2]
        )
        == found[0]
    )


@pytest.mark.parametrize(
    ("disk", "pillar", "is_refused"),
    [
        ("before", "trust", False),
        ("trust", "reissue", False),
        ("reissue", "drop", False),
        ("reissue", "trust", False),
        ("trust", "before", False),
        ("before", "reissue", True),
        ("trust", "drop", True),
        ("done", "before", True),
    ],
)
def test_a_master_takes_the_phases_only_in_turn(stages, disk, pillar, is_refused):
    files = written(build("master", overrides(stages[disk])))
    assert len(keys(on(files, "master", overrides(stages[pillar])))) == 4 * is_refused


def test_in_between_both_are_accepted_and_only_one_signs(stages):
    files = written(build("master", overrides(stages["reissue"])))
    new, old = (stages[name]["cluster"]["ca_crt"] for name in ("done", "before"))
    assert (files[CA], files["/etc/kubernetes/signing-ca.pem"]) == (new + old, new)
    assert files[pki_paths.STANDBY_SIGNING_KEY] == pki.public_key(bundle()["masters"]["service_account_key"])


def test_the_former_ca_vouches_only_for_the_new_ones_servers(stages):
    extensions = pki.load(stages["done"]["masters"]["ca_cross_crt"]).extensions
    assert list(extensions.get_extension_for_class(x509.ExtendedKeyUsage).value) == [x509.OID_SERVER_AUTH]


def test_only_the_former_encryption_key_is_kept(tmp_path):
    bundle_files.create(str(tmp_path), bundle())
    answers = [k8s_pki.rotate(str(tmp_path)) for _ in range(3)]
    kept = yaml.safe_load((tmp_path / answers[-1]["former keys"]).read_text())["kubernetes"]["secrets"]
    assert kept == {"masters": {"encryption_keys": bundle()["masters"]["encryption_keys"]}}


def test_an_edit_that_was_killed_between_the_two_files_is_finished(tmp_path, monkeypatch):
    bundle_files.create(str(tmp_path), bundle())
    save = bundle_files.save
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(bundle_files, "save", lambda path, name, half: _interrupted(save, path, name, half))
        k8s_pki.rotate(str(tmp_path), only="join_token")
    assert k8s_pki.rotate(str(tmp_path), to="trust") == {"phase": "trust"}
    assert "join_key" in bundle_files.read_both(str(tmp_path))["masters"]["standby"]


def _interrupted(save, path, name, half):
    if name == "masters":
        raise KeyboardInterrupt
    save(path, name, half)


def test_the_companys_ca_is_never_trusted_for_clients(tmp_path):
    (root, root_key), (own, key) = pki.new_ca("company"), pki.new_ca("cluster")
    (tmp_path / "ca.crt").write_text(pki.cross_signed(own, root, root_key, for_clients=True))
    (tmp_path / "ca.key").write_text(key)
    with pytest.raises(Exception, match=r"chain\.crt lacks"):
        k8s_pki.secrets(f"{tmp_path}/bundle", ca=str(tmp_path))
    (tmp_path / "chain.crt").write_text(root)
    k8s_pki.secrets(f"{tmp_path}/bundle", ca=str(tmp_path))
    files = written(build("master", overrides(bundle_files.read_both(f"{tmp_path}/bundle"))))
    assert root not in files[CA]
    assert root in files["/etc/kubernetes/ssl/ca-chain.pem"]
    assert f"--client-ca-file={CA}" in files["/etc/default/kube-apiserver"]


def company_bundle():
    (root, root_key), (own, key) = pki.new_ca("company"), pki.new_ca("cluster")
    ca = {"ca_crt": pki.cross_signed(own, root, root_key, for_clients=True), "ca_key": key, "ca_chain": root}
    return ca, secrets_bundle.generate(ca)


def test_under_a_companys_root_the_kubelets_serve_with_a_ca_that_chains_to_nothing():
    files = written(build("master", overrides(company_bundle()[1])))

    def named_by(unit, flag):
        return files[re.search(rf"--{flag}=(\S+)", files[f"/etc/default/{unit}"])[1]]

    signer = named_by("kube-controller-manager", "cluster-signing-kubelet-serving-cert-file")
    pki.load(signer).verify_directly_issued_by(pki.load(signer))
    assert pki.belong_together(
        signer, named_by("kube-controller-manager", "cluster-signing-kubelet-serving-key-file")
    )
    assert signer in named_by("kube-apiserver", "kubelet-certificate-authority")
    assert signer in named_by("kube-controller-manager", "root-ca-file")
    assert signer not in named_by("kube-apiserver", "client-ca-file")
    assert "vouched" not in files["/etc/kubernetes/addon-manager.json"]


def test_a_released_bundle_under_a_companys_root_is_guarded_until_its_ca_is_rotated():
    new = company_bundle()[1]
    stage = {name: {key: half[key] for key in half if "kubelet" not in key} for name, half in new.items()}
    guarded, next_ca = [], company_bundle()[0]
    for _ in range(5):
        files = written(build("master", overrides(stage)))
        guarded.append("vouched" in files["/etc/kubernetes/addon-manager.json"])
        if phases.phase_of(stage) == "trust":
            assert (
                stage["masters"]["standby"]["kubelet_ca_crt"] in files["/etc/kubernetes/ssl/kubelet-cas.pem"]
            )
        stage = phases.advanced(stage, False, ["ca"], next_ca) if len(guarded) < 5 else stage
    assert guarded == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("half", "name", "cause"),
    [
        ("cluster", "ca", "give its replacement in the option ca"),
        ("masters", "etcd_ca", "with etcd_ca if you want that"),
        ("masters", "front_proxy_ca", "with front_proxy_ca if you want that"),
    ],
)
def test_an_adopted_intermediate_has_no_chain_and_is_not_replaced_unasked(half, name, cause):
    adopted, company = copy.deepcopy(bundle()), pki.new_ca("company")
    adopted[half][f"{name}_crt"] = pki.cross_signed(adopted[half][f"{name}_crt"], *company, for_clients=True)
    with pytest.raises(Refused, match=cause):
        phases.advanced(adopted, False, [], {})
    own_ca = dict(zip(("ca_crt", "ca_key"), pki.new_ca("next"), strict=True)) if name == "ca" else {}
    for only, given in (([name], own_ca), (["join_token"], {})):
        assert phases.advanced(adopted, False, only, given)["cluster"]["rotation"]["of"] == only
