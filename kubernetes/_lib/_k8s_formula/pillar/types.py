"""Defines the kinds of value that a pillar key can have.

Each function takes a value as people type it, and returns the clean value or raises Invalid. No message
quotes the value, which may be a secret.
"""

from __future__ import annotations

import datetime
import ipaddress
import re
import urllib.parse
from typing import Any, Callable, Mapping, TypeVar

from _k8s_formula.core import checksums, durations
from _k8s_formula.pillar.findings import Invalid, nearest, spelling

_Kind = TypeVar("_Kind", bound=Callable[[Any], Any])

_QUOTE_IT = "was read by YAML as {}, which may have changed it; put it in quotes"
_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_LABEL_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_NUMERAL = "(0|[1-9][0-9]{0,2})"


def described(description: str) -> Callable[[_Kind], _Kind]:
    """Return a decorator that gives a kind the words in which the pillar reference names its type."""

    def describe(kind: _Kind) -> _Kind:
        vars(kind)["description"] = description
        return kind

    return describe


@described("text")
def text(value: Any) -> str:
    """Return any text as it is. A whole number becomes its digits."""
    if isinstance(value, bool):
        raise Invalid(_QUOTE_IT.format("a boolean"))
    if isinstance(value, float):
        raise Invalid(_QUOTE_IT.format("a decimal number"))
    if not isinstance(value, (str, int, datetime.date)):
        raise Invalid("must be text")
    if re.search("[\0\ud800-\udfff]", str(value)):
        raise Invalid("holds bytes that are not text")
    return str(value)


@described("one line of text")
def line(value: Any) -> str:
    """Return one line of text without the space around it."""
    stripped = text(value).strip()
    if re.search("[\0-\x08\n-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", stripped):
        raise Invalid("must be one line, without control characters")
    return stripped


@described("one line of text")
def line_or_switch(value: Any) -> str:
    """Return one line of text, where an unquoted true or false means that word."""
    return str(value).lower() if isinstance(value, bool) else line(value)


@described("text, in quotes if it is all digits")
def credential(value: Any) -> str:
    """Return a password or token. A number is refused, because YAML changes one with a leading zero."""
    if isinstance(value, int) and not isinstance(value, bool):
        raise Invalid(_QUOTE_IT.format("a number"))
    return text(value).rstrip("\r\n")


@described("true or false")
def boolean(value: Any) -> bool:
    """Return the truth value of true, yes, on, 1 or one of their opposites."""
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise Invalid("must be true or false")
    return word in ("true", "yes", "on", "1")


@described("a whole number")
def integer(value: Any) -> int:
    """Return a whole number that is zero or more."""
    if not re.fullmatch(r"[0-9]{1,18}(\.0)?", str(value).strip()):
        raise Invalid("must be a whole number, zero or more")
    return int(str(value).strip().partition(".")[0])


@described("a number")
def number(value: Any) -> float:
    """Return a number that is zero or more, with or without a fraction."""
    return float(matched(str(value).strip(), r"[0-9]{1,18}(\.[0-9]*)?|\.[0-9]+", "must be a number"))


def matched(word: str, expression: str, cause: str) -> str:
    """Return the word if all of it matches the regular expression, and raise Invalid(cause) otherwise."""
    if not re.fullmatch(expression, word):
        raise Invalid(cause)
    return word


@described("a port number")
def port(value: Any) -> int:
    """Return a port number from 1 to 65535."""
    if not 1 <= integer(value) <= 65535:
        raise Invalid("must be a port from 1 to 65535")
    return integer(value)


@described("a range of ports such as 30000-32767")
def port_range(value: Any) -> str:
    """Return a range of ports as FIRST-LAST."""
    first, dash, last = line(value).partition("-")
    if not dash or port(first) > port(last):
        raise Invalid("must be a range of ports such as 30000-32767")
    return f"{port(first)}-{port(last)}"


@described("a duration such as 30s")
def duration(value: Any) -> str:
    """Return a Go duration such as 1h30m. Days (365d) and a bare number of seconds are converted."""
    typed = line(str(value) if isinstance(value, float) else value)
    if re.search("[0-9]M(?![Ss])", typed):
        raise Invalid("could mean months or minutes; write days as 30d, or minutes as 30m")
    word = re.sub("^([0-9]{1,6})d$", lambda days: f"{int(days[1]) * 24}h", typed.lower())
    cause = "must be a duration such as 30s or 5m"
    return matched(re.sub("^[0-9.]+$", r"\g<0>s", word), r"([0-9]+(\.[0-9]+)?(us|ms|s|m|h))+", cause)


@described("a duration with a unit, such as 12h or 90d")
def period(value: Any) -> str:
    """Return a duration of a minute or more. A bare number is refused, as nobody would mean seconds."""
    cleaned = duration(value)
    if str(value).strip()[-1].isdecimal():
        raise Invalid("needs a unit, as in 12h or 90d")
    if durations.seconds(cleaned) < 60:
        raise Invalid("must be a minute or more")
    return cleaned


@described('a version in quotes, such as "1.34.3"')
def version(value: Any) -> str:
    """Return X.Y or X.Y.Z with an optional build suffix, without the leading v."""
    if isinstance(value, float):
        raise Invalid("was read by YAML as a number, and 1.30 becomes 1.3 that way; put it in quotes")
    word = re.sub("^v", "", line(value).lower())
    return matched(
        word,
        rf"{_NUMERAL}\.{_NUMERAL}(\.{_NUMERAL}([-+][-+.0-9a-z]+)?)?",
        'must be a version such as "1.34.3"',
    )


@described("a version of three parts, such as 1.8.0")
def exact_version(value: Any) -> str:
    """Return X.Y.Z, as the name of a download has it."""
    return matched(version(value), r"\d+\.\d+\..*", "must have three parts, as in 1.8.0")


@described("an IP address")
def address(value: Any) -> str:
    """Return an IP address in its shortest form."""
    if isinstance(value, (int, float)):
        raise Invalid(_QUOTE_IT.format("a number"))
    word = line(value).strip("[]")
    try:
        return str(ipaddress.ip_address(word.replace("%", "/")))  # a zone has no meaning across nodes
    except ValueError:
        raise Invalid("must be an IPv4 or IPv6 address") from None


@described("an IP address")
def own_address(value: Any) -> str | None:
    """Return an address of this node, or None for 0.0.0.0 and ::, which leave the choice to the formula."""
    return None if address(value) in ("0.0.0.0", "::") else machine_address(value)


@described("an IP address")
def machine_address(value: Any) -> str:
    """Return an IP address that is neither a wildcard nor a multicast address."""
    parsed = ipaddress.ip_address(address(value))
    if parsed.is_unspecified or parsed.is_multicast:
        raise Invalid("must be the address of one machine")
    return str(parsed)


@described("an IPv6 address")
def ipv6_address(value: Any) -> str:
    """Return the IPv6 address of one machine."""
    return matched(machine_address(value), ".*:.*", "must be an IPv6 address")


@described("an IP address or DNS name")
def host(value: Any) -> str:
    """Return an IP address or a DNS name."""
    if isinstance(value, (int, float)) or re.fullmatch(r"[0-9.]+|.*:.*", line(value)):
        return machine_address(value)
    return dns_name(value)


@described("an address range such as 10.244.0.0/16")
def cidr(value: Any) -> str:
    """Return an address range in CIDR notation."""
    word = line(value)
    try:
        interface = ipaddress.ip_interface(word if "/" in word and "%" not in word else "")
    except ValueError:
        raise Invalid("must be an address range such as 10.244.0.0/16") from None
    if interface.ip != interface.network.network_address:
        raise Invalid(f"has host bits set; the range starts at {interface.network}")
    return str(interface.network)


@described("an address range, or one for IPv4 and one for IPv6")
def cidrs(value: Any) -> list[str]:
    """Return one address range, or one of each family, from a list or from text with commas."""
    ranges = [cidr(item) for item in words(value)]
    if not ranges or len({":" in item for item in ranges}) != len(ranges):
        raise Invalid("must be one range, or one IPv4 and one IPv6 range")
    return ranges


@described("a list of words, or words separated by commas")
def words(value: Any) -> list[str]:
    """Return the words of a list, or of text with commas or spaces between them."""
    return [word for item in listed(value) for word in re.findall(r"[^,\s]+", line(item))]


@described("a list")
def listed(value: Any) -> list[Any]:
    """Return the items of a list. One item on its own stands for a list of one."""
    return [item for item in (value if isinstance(value, (list, tuple)) else [value]) if item is not None]


@described("a list of text")
def lines(value: Any) -> list[str]:
    """Return a list whose items are each one line of text."""
    return [line(item) for item in listed(value)]


@described("a DNS name")
def dns_name(value: Any) -> str:
    """Return the name of a node or an API object, in lower case."""
    cause = "must be a DNS name: letters, digits, hyphens and dots, 253 characters at most"
    return matched(line(value).lower().rstrip("."), rf"(?=.{{1,253}}$){_SUBDOMAIN}", cause)


@described("a name of letters, digits and hyphens")
def dns_label(value: Any) -> str:
    """Return the name of a namespace or Service, in lower case."""
    return matched(line(value).lower(), _LABEL, "must be letters, digits and hyphens, 63 at most")


@described("a DNS domain")
def domain(value: Any) -> str:
    """Return a DNS domain. Underscores become hyphens, because MCP derives domains from model names."""
    return dns_name(line(value).replace("_", "-"))


@described("a label key")
def label_key(value: Any) -> str:
    """Return the key of a Kubernetes label, with its optional DNS prefix."""
    prefix, slash, name = line(value).rpartition("/")
    cause = "must be a label key: an optional DNS prefix and slash, then up to 63 letters, digits, - _ ."
    return (dns_name(prefix) + slash if slash else "") + matched(name, _LABEL_WORD, cause)


@described("a label value")
def label_value(value: Any) -> str:
    """Return the value of a Kubernetes label, which may be empty."""
    cause = "must be a label value: up to 63 letters, digits, - _ . that start and end with a letter or digit"
    return matched(line_or_switch(value), f"({_LABEL_WORD})?", cause)


@described("a taint such as dedicated=db:NoSchedule")
def taint(value: Any) -> dict[str, str]:
    """Return a taint from `key=value:Effect`, `key:Effect`, or a map of key, value and effect."""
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


@described("an absolute path")
def path(value: Any) -> str:
    """Return an absolute path without a trailing slash."""
    if not line(value).startswith("/") or ".." in line(value).split("/"):
        raise Invalid("must be an absolute path without ..")
    return line(value).rstrip("/") or "/"


@described("an https, http, salt or file URL")
def url(value: Any) -> str:
    """Return an https, http, salt or file URL."""
    word = matched(
        line(value), r"(?i:https?|salt|file)://\S+", "must start with https://, http://, salt:// or file://"
    )
    try:
        parts = urllib.parse.urlsplit(word)
        _ = parts.port
    except ValueError:
        raise Invalid("has a host or port that is not valid") from None
    if parts.scheme.startswith("http"):
        # Output hides the password of a URL, so it must be clear where the password ends.
        if '"' in word or "@" in parts.path + parts.query + parts.fragment:
            raise Invalid('must have " / ? # @ percent-encoded in its password, and @ in its path')
        if not parts.hostname or "," in parts.netloc.rpartition("@")[2] or re.search(",https?://", word):
            raise Invalid("must be a single URL with a host")
    return parts.scheme + word[len(parts.scheme) :]


@described("a URL without ? or #")
def base_url(value: Any) -> str:
    """Return a URL to which a path can be appended."""
    return matched(url(value), "[^?#]*", "must have no ? or #, because a path is appended to it")


@described("a checksum such as sha256=<64 hex digits>")
def checksum(value: Any) -> str:
    """Return a checksum as `algorithm=digits`. The value may leave the algorithm out."""
    digest = checksums.parse(credential(value))
    if not digest:
        raise Invalid("must be an md5, sha1, sha256 or sha512 digest, such as sha256=<64 hex digits>")
    return digest


@described("an image such as host/name:tag")
def image(value: Any) -> str:
    """Return the reference of a container image."""
    return matched(
        line(value), r"[A-Za-z0-9\[][-A-Za-z0-9._:/@\[\]]*", "must be an image such as host/name:tag"
    )


@described("the name of a flag")
def flag_name(value: Any) -> str:
    """Return a command-line flag without its dashes. Kubernetes reads underscores as hyphens."""
    word = line(value).lstrip("-").replace("_", "-").lower()
    return matched(word, r"[a-z0-9][-a-z0-9.]*", "must be the name of a command-line flag")


@described("text, a number, a list or a map")
def flag_value(value: Any) -> str:
    """Return a flag's value. Lists and maps are joined with commas, as Kubernetes reads them."""
    if isinstance(value, Mapping):
        return ",".join(f"{line(name)}={flag_value(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ",".join(flag_value(item) for item in listed(value))
    return str(value).lower() if isinstance(value, (bool, float)) else line(value)


@described("any YAML value")
def data(value: Any) -> Any:
    """Return any value that JSON can hold."""
    if isinstance(value, Mapping):
        return {flag_value(name): data(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [data(item) for item in value]
    if isinstance(value, float) and value - value != 0:
        raise Invalid("holds a number that is not finite")
    return value if value is None or isinstance(value, (bool, int, float)) else text(value)


@described("a map")
def mapping(value: Any) -> dict[str, Any]:
    """Return a map of any values that JSON can hold."""
    if not isinstance(value, Mapping):
        raise Invalid("must be a map of keys to values")
    return dict(data(value))


@described("a PEM block")
def pem(value: Any) -> str:
    """Return a PEM block that has Unix line ends and ends with one."""
    block = text(value).replace("\r\n", "\n").strip()
    return matched(block, r"(?s)-----BEGIN .*-----END [A-Z ]+-----", "must be a PEM block") + "\n"


def between(lowest: int, highest: int) -> Callable[[Any], int]:
    """Return a kind that accepts a whole number from `lowest` to `highest`."""

    @described(f"a number from {lowest} to {highest}")
    def bounded(value: Any) -> int:
        if not lowest <= integer(value) <= highest:
            raise Invalid(f"must be from {lowest} to {highest}")
        return integer(value)

    return bounded


def one_of(*choices: str) -> Callable[[Any], str]:
    """Return a kind that accepts one of `choices`, in any letter case."""

    @described(f"one of {', '.join(choices)}")
    def choice(value: Any) -> str:
        for candidate in choices:
            if str(value).strip().lower() == candidate.lower():
                return candidate
        raise Invalid(f"must be one of {', '.join(choices)}")

    return choice


def fields(**kinds: Callable[[Any], Any]) -> Callable[[Any], dict[str, Any]]:
    """Return a kind for a map with fixed keys. An unknown key in it is an error, not a warning."""
    names = {spelling(name): name for name in kinds}

    @described(f"a map with the keys {', '.join(kinds)}")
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

    return map_of_fields


def pattern(expression: str, cause: str) -> Callable[[Any], str]:
    """Return a kind that accepts one line matching `expression`, and raises Invalid(cause) otherwise."""

    @described(re.sub("^must be ", "", cause))
    def matching(value: Any) -> str:
        return matched(line(value), expression, cause)

    return matching


as_number = between(1, 2**32 - 1)  # of an autonomous system in BGP
package = pattern(r"[A-Za-z0-9][-A-Za-z0-9+._]*(=\S+)?", "must be a package name or name=version")
file_name = pattern(r"[A-Za-z0-9][-A-Za-z0-9_.]*", "must be a name of letters, digits, - _ and .")
