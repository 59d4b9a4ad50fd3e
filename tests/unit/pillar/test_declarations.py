"""Reading a pillar against declared keys."""

import pytest

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import MASK, Findings, Group, Key, ListOf, MapOf, Section, Unread


class User(Section):
    name = Key(t.line, "", required=True)
    token = Key(t.credential, "", secret=True)


class Server(Section):
    port = Key(t.port, "", 6443)
    url = Key(t.url, "")
    options = Key(t.mapping, "", {})
    log_level = Key(t.integer, "", 2, key="log-level")
    ports = ListOf(Key(t.port, ""))
    users = ListOf(Group(User))
    teams = MapOf(Group(User), names=t.dns_label)
    admin = Group(User, optional=True)
    old = Unread()


def read(value):
    findings = Findings()
    return Group(Server).read(value, "server", findings), findings


def test_an_unset_key_has_its_default_and_is_not_given():
    server, findings = read({"port": None, "url": "", "Log_Level": "4", "old": 1})

    assert (server.port, server.url, server.log_level, server.admin) == (6443, None, 4, None)
    assert not {"port", "url"} & server.given and "log-level" in server.given
    assert "old" not in server and findings.errors + findings.warnings == []


def test_nodes_do_not_share_a_default():
    read({})[0].options["changed"] = True

    assert read({})[0].options == {}


def test_only_a_declared_key_is_an_attribute():
    server, _ = read({})
    server["added"] = 1

    assert not hasattr(server, "added")


def test_a_list_holds_no_empty_or_refused_item():
    server, findings = read({"ports": [80, None, "http", "443"]})

    assert server.ports == [80, 443]
    assert [error.partition(": ")[0] for error in findings.errors] == ["kubernetes:server:ports:2"]


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ({"admin": {}}, "admin:name: is required"),
        ({"log-level": 1, "log_level": 2}, "log-level: is given twice"),
        ({"teams": {"a": {"name": "x"}, "A": {"name": "y"}}}, "teams:A: is given twice"),
        ({"teams": {"a_b": {"name": "x"}}}, "teams:a_b: the name must be"),
        ({"admin": {"name": "x", "token": 12345}}, "admin:token: the value was read by YAML as a number"),
        ({"url": "htp://user:12345@example.org/"}, "url: the value must start with"),
    ],
)
def test_an_error_names_its_key_and_no_secret(value, error):
    (found,) = read(value)[1].errors

    assert found.startswith(f"kubernetes:server:{error}") and "12345" not in found


def test_secrets_are_masked_in_branches_lists_and_maps():
    user = {"name": "ann", "token": "hush"}
    server, _ = read({"admin": user, "users": user, "teams": {"a": user}})

    shown = Group(Server).masked(server)

    assert shown["admin"] == shown["users"][0] == shown["teams"]["a"] == {"name": "ann", "token": MASK}
    assert server.admin.token == "hush"


def test_an_error_about_one_key_is_none_about_a_longer_name():
    _, findings = read({"ports": "http"})

    assert findings.has_error("server") and findings.has_error("server:ports")
    assert not findings.has_error("server:port")
