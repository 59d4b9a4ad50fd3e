"""The kinds of value that a pillar key can have.

Each function takes a value as people type it, and returns the clean one or raises Invalid. Its name
appears in the pillar reference. No message quotes the value, which may be a secret.
"""

from __future__ import annotations

import datetime
import ipaddress
import re
import urllib.parse
from typing import Any, Callable, Mapping

from _k8s_formula.core import checksums
from _k8s_formula.pillar.declarations import Invalid, nearest, spelling

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_LABEL_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_NUMERAL = "(0|[1-9][0-9]{0,2})"
_QUOTE_IT = "was read by YAML as {}, which may have changed it; put it in quotes"


def text(value: Any) -> str:
    """Any text, kept as it is. A whole number is taken as its digits."""
    if isinstance(value, bool):
        raise Invalid(_QUOTE_IT.format("a boolean"))
    if isinstance(value, float):
        raise Invalid(_QUOTE_IT.format("a decimal number"))
    if not isinstance(value, (str, int, datetime.date)):
        raise Invalid("must be text")
    if re.search("[\0\ud800-\udfff]", str(value)):
        raise Invalid("holds bytes that are not text")
    return str(value)


def line(value: Any) -> str:
    """One line of text, without the space around it."""
    stripped = text(value).strip()
    if re.search("[\0-\x08\n-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", stripped):
        raise Invalid("must be one line, without control characters")
    return stripped


def line_or_switch(value: Any) -> str:
    """An unquoted true or false means that word."""
    return str(value).lower() if isinstance(value, bool) else line(value)


def credential(value: Any) -> str:
    """A password or token. YAML turns 012345 into 12345, so a number is never accepted."""
    if isinstance(value, int) and not isinstance(value, bool):
        raise Invalid(_QUOTE_IT.format("a number"))
    return text(value).rstrip("\r\n")


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise Invalid("must be true or false")
    return word in ("true", "yes", "on", "1")


def integer(value: Any) -> int:
    """A whole number, zero or more."""
    if not re.fullmatch(r"[0-9]{1,18}(\.0)?", str(value).strip()):
        raise Invalid("must be a whole number, zero or more")
    return int(str(value).strip().partition(".")[0])


def number(value: Any) -> float:
    return float(_matching(str(value).strip(), r"[0-9]{1,18}(\.[0-9]*)?|\.[0-9]+", "must be a number"))


def port(value: Any) -> int:
    if not 1 <= integer(value) <= 65535:
        raise Invalid("must be a port from 1 to 65535")
    return integer(value)


def port_range(value: Any) -> str:
    first, dash, last = line(value).partition("-")
    if not dash or port(first) > port(last):
        raise Invalid("must be a range of ports such as 30000-32767")
    return f"{port(first)}-{port(last)}"


def duration(value: Any) -> str:
    """A Go duration such as 90s or 1h30m, or whole days such as 365d. A bare number means seconds."""
    if re.search("[0-9]M(?![Ss])", line(value)):
        raise Invalid("could mean months or minutes; write days as 30d, or minutes as 30m")
    word = re.sub("^([0-9]{1,6})d$", lambda days: f"{int(days[1]) * 24}h", line(value).lower())
    cause = "must be a duration such as 30s or 5m"
    return _matching(f"{word}s" if word.isdecimal() else word, r"([0-9]+(\.[0-9]+)?(us|ms|s|m|h))+", cause)


def version(value: Any) -> str:
    """X.Y or X.Y.Z with an optional build suffix, without the leading v."""
    if isinstance(value, float):
        raise Invalid("was read by YAML as a number, and 1.30 becomes 1.3 that way; put it in quotes")
    word = re.sub("^v", "", line(value).lower())
    return _matching(
        word,
        rf"{_NUMERAL}\.{_NUMERAL}(\.{_NUMERAL}([-+][-+.0-9a-z]+)?)?",
        'must be a version such as "1.34.3"',
    )


def exact_version(value: Any) -> str:
    """X.Y.Z, as the name of a download has it."""
    return _matching(version(value), r"\d+\.\d+\..*", "must have three parts, as in 1.8.0")


def address(value: Any) -> str:
    """An IP address in its shortest form."""
    if isinstance(value, (int, float)):
        raise Invalid(_QUOTE_IT.format("a number"))
    word = line(value).strip("[]")
    try:
        return str(ipaddress.ip_address(word.replace("%", "/")))  # a zone has no meaning across nodes
    except ValueError:
        raise Invalid("must be an IPv4 or IPv6 address") from None


def own_address(value: Any) -> str | None:
    """An address of this node. 0.0.0.0 and :: mean whichever it has, as if the key were unset."""
    return None if address(value) in ("0.0.0.0", "::") else machine_address(value)


def machine_address(value: Any) -> str:
    parsed = ipaddress.ip_address(address(value))
    if parsed.is_unspecified or parsed.is_multicast:
        raise Invalid("must be the address of one machine")
    return str(parsed)


def ipv6_address(value: Any) -> str:
    return _matching(machine_address(value), ".*:.*", "must be an IPv6 address")


def host(value: Any) -> str:
    """An IP address or a DNS name."""
    if isinstance(value, (int, float)) or re.fullmatch(r"[0-9.]+|.*:.*", line(value)):
        return machine_address(value)
    return dns_name(value)


def cidr(value: Any) -> str:
    word = line(value)
    try:
        interface = ipaddress.ip_interface(word if "/" in word and "%" not in word else "")
    except ValueError:
        raise Invalid("must be an address range such as 10.244.0.0/16") from None
    if interface.ip != interface.network.network_address:
        raise Invalid(f"has host bits set; the range starts at {interface.network}")
    return str(interface.network)


def cidrs(value: Any) -> list[str]:
    """One range, or one of each family for dual stack, as a list or with a comma between them."""
    ranges = [cidr(item) for item in words(value)]
    if not ranges or len({":" in item for item in ranges}) != len(ranges):
        raise Invalid("must be one range, or one IPv4 and one IPv6 range")
    return ranges


def words(value: Any) -> list[str]:
    """A list of words, or one text with commas or spaces between them."""
    return [word for item in listed(value) for word in re.findall(r"[^,\s]+", line(item))]


def listed(value: Any) -> list[Any]:
    """The items of a list. One item on its own stands for a list of one."""
    return [item for item in (value if isinstance(value, (list, tuple)) else [value]) if item is not None]


def lines(value: Any) -> list[str]:
    return [line(item) for item in listed(value)]


def dns_name(value: Any) -> str:
    """The name of a node or an API object, in lower case."""
    cause = "must be a DNS name: letters, digits, hyphens and dots, 253 characters at most"
    return _matching(line(value).lower().rstrip("."), rf"(?=.{{1,253}}$){_SUBDOMAIN}", cause)


def dns_label(value: Any) -> str:
    """The name of a namespace or Service, in lower case."""
    return _matching(line(value).lower(), _LABEL, "must be letters, digits and hyphens, 63 at most")


def domain(value: Any) -> str:
    """A DNS domain. Underscores become hyphens, as MCP derives domains from model names."""
    return dns_name(line(value).replace("_", "-"))


def label_key(value: Any) -> str:
    prefix, slash, name = line(value).rpartition("/")
    cause = "must be a label key: an optional DNS prefix and slash, then up to 63 letters, digits, - _ ."
    return (dns_name(prefix) + slash if slash else "") + _matching(name, _LABEL_WORD, cause)


def label_value(value: Any) -> str:
    cause = "must be a label value: up to 63 letters, digits, - _ . that start and end with a letter or digit"
    return _matching(line_or_switch(value), f"({_LABEL_WORD})?", cause)


def taint(value: Any) -> dict[str, str]:
    """`key=value:Effect`, `key:Effect`, or a map of key, value and effect."""
    if isinstance(value, Mapping):
        given = fields(key=line, value=label_value, effect=line)(value)
        key, content, effect = given.get("key"), given.get("value"), given.get("effect")
    else:
        pair, _, effect = line(value).partition(":")
        key, _, content = pair.partition("=")
    if not key or not effect:
        raise Invalid("must be a taint such as dedicated=db:NoSchedule")
    result = {"key": label_key(key), "effect": one_of("NoSchedule", "PreferNoSchedule", "NoExecute")(effect)}
    return result if content in (None, "") else {**result, "value": label_value(content)}


def path(value: Any) -> str:
    if not line(value).startswith("/") or ".." in line(value).split("/"):
        raise Invalid("must be an absolute path without ..")
    return line(value).rstrip("/") or "/"


def url(value: Any) -> str:
    """An http, https, salt or file address."""
    word = _matching(
        line(value), r"(?i:https?|salt|file)://\S+", "must start with https://, http://, salt:// or file://"
    )
    try:
        parts = urllib.parse.urlsplit(word)
        _ = parts.port
    except ValueError:
        raise Invalid("has a host or port that is not valid") from None
    if parts.scheme.startswith("http"):
        # Such a password could not be told from the rest, and so not be hidden.
        if '"' in word or "@" in parts.path + parts.query + parts.fragment:
            raise Invalid('must have every " / ? # @ in a password, and every later @, percent-encoded')
        if not parts.hostname or "," in parts.netloc.rpartition("@")[2] or re.search(",https?://", word):
            raise Invalid("must be one address, with a host")
    return parts.scheme + word[len(parts.scheme) :]


def base_url(value: Any) -> str:
    return _matching(url(value), "[^?#]*", "must have no ? or #, since a path is added to it")


def checksum(value: Any) -> str:
    """A digest, bare or with its kind before it, as `kind=digits`."""
    digest = checksums.parse(credential(value))
    if not digest:
        raise Invalid("must be an md5, sha1, sha256 or sha512 digest, such as sha256=<64 hex digits>")
    return digest


def image(value: Any) -> str:
    return _matching(
        line(value), r"[A-Za-z0-9\[][-A-Za-z0-9._:/@\[\]]*", "must be an image such as host/name:tag"
    )


def flag_name(value: Any) -> str:
    """A command-line flag without its dashes. Kubernetes reads underscores as hyphens."""
    word = line(value).lstrip("-").replace("_", "-").lower()
    return _matching(word, r"[a-z0-9][-a-z0-9.]*", "must be the name of a command-line flag")


def flag_value(value: Any) -> str:
    """A flag's value. Lists and maps are joined with commas, as Kubernetes reads them."""
    if isinstance(value, Mapping):
        return ",".join(f"{line(name)}={flag_value(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ",".join(flag_value(item) for item in listed(value))
    return str(value).lower() if isinstance(value, (bool, float)) else line(value)


def data(value: Any) -> Any:
    """Anything that JSON can hold, passed on as it is."""
    if isinstance(value, Mapping):
        return {flag_value(name): data(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [data(item) for item in value]
    if isinstance(value, float) and value - value != 0:
        raise Invalid("holds a number that is not finite")
    return value if value is None or isinstance(value, (bool, int, float)) else text(value)


def mapping(value: Any) -> dict[str, Any]:
    """A map of anything, passed on as it is."""
    if not isinstance(value, Mapping):
        raise Invalid("must be a map of keys to values")
    return dict(data(value))


def pem(value: Any) -> str:
    block = text(value).replace("\r\n", "\n").strip()
    return _matching(block, r"(?s)-----BEGIN .*-----END [A-Z ]+-----", "must be a PEM block") + "\n"


def one_of(*choices: str) -> Callable[[Any], str]:
    """One of some words, in any letter case."""

    def choice(value: Any) -> str:
        for candidate in choices:
            if str(value).strip().lower() == candidate.lower():
                return candidate
        raise Invalid(f"must be one of {', '.join(choices)}")

    choice.__name__ = " | ".join(choices)
    return choice


def fields(**kinds: Callable[[Any], Any]) -> Callable[[Any], dict[str, Any]]:
    """A map in which a mistyped name is an error, because it would mean something else without that field."""
    names = {spelling(name): name for name in kinds}

    def map_of_fields(value: Any) -> dict[str, Any]:
        result = {}
        for typed, item in mapping(value).items():
            name = names.get(spelling(typed))
            if name is None:
                raise Invalid(f"has the unknown key {typed}{nearest(typed, kinds)}")
            try:
                result.update({} if item is None else {name: kinds[name](item)})
            except Invalid as cause:
                raise Invalid(f"has a {name} that {cause}") from None
        return result

    map_of_fields.__name__ = f"map of {', '.join(kinds)}"
    return map_of_fields


def pattern(name: str, expression: str, cause: str) -> Callable[[Any], str]:
    """A line that matches a regular expression."""

    def matching(value: Any) -> str:
        return _matching(line(value), expression, cause)

    matching.__name__ = name
    return matching


def _matching(word: str, expression: str, cause: str) -> str:
    if not re.fullmatch(expression, word):
        raise Invalid(cause)
    return word
