"""Helm 2 cannot be installed from a package source. A stand-in answers in the formats of 2.12.2's source."""

import os

import pytest

from _k8s_formula.control.helm_releases import HelmRun, WantedRelease, installed_helm

STAND_IN = """#!/bin/sh
case "$1" in
version) echo 'Client: v2.12.2+g7d2b0c7' ;;
list) echo '{"Releases": [{"Status": "DEPLOYED", "Chart": "web-1.0.0", "Namespace": "shop"}]}' ;;
get) echo '{"word": "old"}' ;;
*) echo "$TILLER_NAMESPACE: $* <$(cat)>" >> "$HELM_HOME/changes" ;;
esac
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "helm").write_text(STAND_IN)
    (tmp_path / "helm").chmod(0o755)
    (tmp_path / "changes").touch()
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return HelmRun(installed_helm(home=str(tmp_path), tiller_namespace="tiller"), test=False)


def test_an_equal_release_is_left_alone(run, tmp_path):
    run.install(WantedRelease("web", "site/web", "shop", "1.0.0", {"word": "old"}))
    assert (run.changes, run.errors, (tmp_path / "changes").read_text()) == ({}, [], "")


def test_upgrade_and_removal(run, tmp_path):
    run.install(WantedRelease("web", "site/web", "shop", None, {"word": "new"}))
    run.uninstall("web")
    assert (tmp_path / "changes").read_text().splitlines() == [
        "tiller: init --client-only --skip-refresh <>",
        "tiller: upgrade --install --reset-values --values=- --namespace=shop --version=1.0.0 -- web site/web"
        ' <{"word": "new"}>',
        "tiller: delete --purge -- web <>",
    ]


def test_what_helm_2_cannot_do_is_refused(run, tmp_path):
    run.install(WantedRelease("web", "site/web", "other", None, {}))
    run.manage_repositories({"site": "https://ada:hush@example.org"}, ())
    assert "Helm cannot move it" in run.errors[0]
    assert "only on its command line" in run.errors[1]
    assert not (tmp_path / "changes").read_text()
