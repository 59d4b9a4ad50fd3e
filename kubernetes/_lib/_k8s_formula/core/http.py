"""Makes the sessions for all HTTP requests. Every error of a request is an OSError."""

from __future__ import annotations

import os
import ssl
import urllib.request
from typing import Any, Mapping

import requests
import urllib3

# By itself, requests trusts only the public CAs. These files also hold those that a company has added.
SYSTEM_CAS = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
)
# OpenSSL's codes for certificates that break RFC 5280. Python rejects those from its version 3.13 on.
_STRICT_ERRORS = range(80, 95)
_PARTIAL_CHAIN = 0x80000  # An intermediate CA may be trusted by itself. Python names this from 3.10 on.
_BUSY = (408, 429, 500, 502, 503, 504)
_LONGEST_PAUSE = 120


class _Retry(urllib3.Retry):
    """Gives up on a server that asks for a long pause, and ignores a malformed Retry-After header."""

    def parse_retry_after(self, retry_after: str) -> float:
        try:
            return super().parse_retry_after(retry_after)
        except urllib3.exceptions.InvalidHeader:
            return 0

    def increment(self, *args: Any, **kwargs: Any) -> Any:
        if (answer := kwargs.get("response")) and (self.get_retry_after(answer) or 0) > _LONGEST_PAUSE:
            raise urllib3.exceptions.MaxRetryError(kwargs["_pool"], "")
        return super().increment(*args, **kwargs)


class _ProxiedSession(requests.Session):
    proxy: Mapping[str, str] = {}

    def send(self, request: requests.PreparedRequest, **kwargs: Any) -> requests.Response:
        """Choose the proxy for each request, since a redirect may lead to a host that needs none."""
        if self.proxy:
            url, direct = str(request.url), self.proxy["no_proxy"]
            is_direct = direct == "*" or requests.utils.should_bypass_proxies(url, direct)
            proxy = None if is_direct else self.proxy.get(f"{url.partition(':')[0]}_proxy")
            kwargs["proxies"] = {"all": proxy} if proxy else {}
            request.headers.pop("Proxy-Authorization", None)  # The adapter sends it, to the proxy alone.
        return super().send(request, **kwargs)


class _ClusterConnection(urllib3.connection.HTTPSConnection):
    """Verifies a server as the Kubernetes programs do. Python 3.13 also rejects a CA without keyUsage."""

    def connect(self) -> None:
        self.ssl_context = urllib3.util.ssl_.create_urllib3_context()
        self.ssl_context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.ssl_context.verify_flags |= _PARTIAL_CHAIN
        super().connect()


class _ClusterPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _ClusterConnection


class ClusterSession:
    """Connections to the cluster's own servers. They use no proxy, .netrc file, cookie or redirect.

    `certificate` holds the paths of a client certificate and of its key.
    """

    def __init__(self, ca_file: str | None = None, certificate: tuple[str, str] | None = None) -> None:
        self.headers = {"User-Agent": "salt-formula-kubernetes", "Accept-Encoding": "gzip"}
        self._tls: dict[str, Any] = {"verify": ca_file or True, "cert": certificate}
        self._adapter = requests.adapters.HTTPAdapter()
        pools = self._adapter.poolmanager
        pools.pool_classes_by_scheme = {**pools.pool_classes_by_scheme, "https": _ClusterPool}

    def send(
        self, request: requests.Request, timeout: float | tuple[float, float], stream: bool = False
    ) -> requests.Response:
        """Send a request, and return the answer. With `stream`, its body is yet to be read."""
        request.headers = {**self.headers, **request.headers}
        answer = self._adapter.send(request.prepare(), timeout=timeout, **self._tls)
        if not stream:
            _ = answer.content
        return answer

    def close(self) -> None:
        """Close the connections."""
        self._adapter.close()


def download_session(proxy: Mapping[str, str] | None = None) -> requests.Session:
    """Return a session for downloads. It uses the machine's CAs, and the variables of `proxy`.

    It tries again, up to three times, if a server answers that it is busy.
    """
    session = _ProxiedSession()
    retry = _Retry(
        3, connect=0, read=False, other=0, status_forcelist=_BUSY, backoff_factor=1, raise_on_status=False
    )
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    session.proxy = proxy or {}
    session.verify = next(filter(os.path.exists, SYSTEM_CAS), True)
    return session


def proxies_in_environment() -> dict[str, str]:
    """Return http_proxy, https_proxy and no_proxy, in whichever letter case this process has them."""
    return {f"{name}_proxy": value for name, value in urllib.request.getproxies_environment().items()}


def retry_after(answer: requests.Response) -> float:
    """Return the seconds after which a server wants to be asked again, or 0 if it names none."""
    return _Retry().parse_retry_after(answer.headers.get("Retry-After", "0"))


def refusal(answer: requests.Response) -> str:
    """Return the status of an answer that is an error, and when the server wants to be asked again."""
    asked = retry_after(answer)
    later = f", and asks to be tried again in {asked:.0f} seconds" if asked else ""
    return f"{answer.status_code} {answer.reason}{later}"


def cause(error: BaseException) -> str:
    """Say why a request failed. The text of requests' own errors is left out, as it may hold a password."""
    inner = underlying(error)
    if isinstance(inner, ssl.SSLCertVerificationError) and inner.verify_code in _STRICT_ERRORS:
        return (
            f"{inner.verify_message}; curl accepts such a certificate, but Salt's Python does not. "
            "Issue the CA's certificate again with the same key, and with critical basicConstraints, "
            "keyUsage=keyCertSign and a subjectKeyIdentifier. The server's needs an authorityKeyIdentifier"
        )
    text = type(inner).__name__ if isinstance(inner, requests.RequestException) else str(inner)
    return f"at the proxy: {text}" if isinstance(error, requests.exceptions.ProxyError) else text


def underlying(error: BaseException) -> BaseException:
    """Return the socket or TLS error behind an error of requests, whose own message is several lines long."""
    inner: BaseException | None = error
    while inner and (isinstance(inner, requests.RequestException) or not isinstance(inner, OSError)):
        wrapped = (argument for argument in inner.args if isinstance(argument, BaseException))
        inner = next(wrapped, inner.__cause__ or inner.__context__)
    return inner if inner and isinstance(error, requests.RequestException) else error
