"""Makes the nodes that MCP's reclass formula would write to nodes/_generated from reclass:storage:node."""

import ipaddress
from collections.abc import Iterator
from typing import Any

from tools.model_files import Layer, ModelError

KEY = "reclass:storage:node"
SYMBOL_KEY = "reclass:storage:repeat_count_replace_symbol"
MAX_COUNT = 100_000


def nodes(storage: dict[str, Any], origin: str) -> dict[str, Layer]:
    """Each node of a salt master's ``reclass:storage``, by its full name. `origin` is the master's file."""
    by_name: dict[str, dict[str, Any]] = {}
    symbol = storage.get("repeat_count_replace_symbol") or "<<count>>"
    entry = ""
    try:
        for entry, given in (storage.get("node") or {}).items():
            for node in _repeated(given, symbol) if given.get("name") else ():
                # Entries with one name add up. Models use that to give one of many workers more classes.
                known = by_name.setdefault(node["name"], {"entry": entry, "classes": [], "params": {}})
                classes = [*known["classes"], *(node.get("classes") or ())]
                known.update(node, classes=classes, params={**known["params"], **(node.get("params") or {})})
        found = {}
        for name, node in by_name.items():
            entry = node["entry"]
            found[f"{name}.{node['domain']}"] = _layer(node, f"{KEY}:{entry} of {origin}")
    except KeyError as error:
        raise ModelError(f"{KEY}:{entry} lacks the key {error.args[0]}") from None
    except IndexError:
        raise ModelError(f"{KEY}:{entry}:repeat has a range with fewer addresses than its count") from None
    except (AttributeError, TypeError, ValueError):
        raise ModelError(f"{KEY}:{entry} has a value of the wrong form") from None
    return found


def _layer(node: dict[str, Any], shown: str) -> Layer:
    system = {
        "name": node["name"],
        "domain": node["domain"],
        "cluster": node.get("cluster", "default"),
        "environment": node.get("environment", "prd"),
    }
    parameters = {"_param": node["params"], node.get("kernel", "linux"): {"system": system}}
    return Layer(shown, [str(name) for name in node["classes"]], parameters | (node.get("parameters") or {}))


def _repeated(node: dict[str, Any], symbol: str) -> Iterator[dict[str, Any]]:
    repeat = node.get("repeat")
    if not repeat:
        yield node
        return
    count = min(int(repeat["count"]), MAX_COUNT)
    ranges = {
        f"<<{name}>>": [address for part in text.split(",") for address in expand(*part.split("-"))[:count]]
        for kind, expand in (("ip_ranges", _addresses), ("network_ranges", _gateways))
        for name, text in (repeat.get(kind) or {}).items()
    }

    def numbered(text: str, counter: dict[str, Any], index: int) -> str:
        return text.replace(
            symbol, str(int(counter.get("start", 1)) + index).zfill(int(counter.get("digits", 1)))
        )

    for index in range(count):
        params = dict(node.get("params") or {})
        for name, param in (repeat.get("params") or {}).items():
            value = numbered(str(param["value"]), param, index)
            for placeholder, numbers in ranges.items():
                value = value.replace(placeholder, str(ipaddress.ip_address(numbers[index])))
            params[name] = f"${{_param:{value}}}" if param.get("interpolate") else value
        yield {**node, "name": numbered(node["name"], repeat, index), "params": params}


def _addresses(first: str, last: str) -> range:
    return range(int(ipaddress.ip_address(first.strip())), int(ipaddress.ip_address(last.strip())) + 1)


def _gateways(first: str, last: str) -> range:
    """The first address of each network from one to the other."""
    start, end = (ipaddress.ip_network(each.strip(), strict=False) for each in (first, last))
    return range(int(start[1]), int(end[1]) + 1, start.num_addresses)
