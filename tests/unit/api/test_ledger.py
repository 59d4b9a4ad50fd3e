"""The masters' records of what they granted to each node."""

from _k8s_formula.api.ledger import Ledger


def grant(ledger, node, address):
    def work():
        entry = ledger.entry(node)
        ledger.record(node, {**entry, "addresses": [*entry.get("addresses", ()), address]})

    ledger.transact(work)


def test_a_master_with_an_outdated_copy_overwrites_no_grant(api):
    node = api.add_node("cmp01")
    grant(Ledger(api), node, "first")
    outdated = Ledger(api)
    grant(Ledger(api), node, "second")
    grant(outdated, node, "third")
    assert Ledger(api).entry(node)["addresses"] == ["first", "second", "third"]


def test_a_new_node_inherits_nothing_from_an_earlier_one_of_its_name(api):
    grant(Ledger(api), api.add_node("cmp01"), "192.0.2.101")
    assert "addresses" not in Ledger(api).entry(api.add_node("cmp01"))
