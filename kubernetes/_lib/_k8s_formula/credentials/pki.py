"""Generates keys, and issues and checks X.509 certificates."""

from __future__ import annotations

import base64
import datetime
import functools
import hashlib
import ipaddress
import re
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from _k8s_formula.core import disk, durations
from _k8s_formula.core.parts import Certificate

_CA_LIFETIME = datetime.timedelta(days=30 * 365)
_CLOCK_SKEW = datetime.timedelta(minutes=5)


def new_key() -> str:
    """Return a new private key for a certificate, in PEM format."""
    return _key_pem(ec.generate_private_key(ec.SECP256R1()))


def new_ca(name: str) -> tuple[str, str]:
    """Return the certificate and the private key of a new CA, in PEM format."""
    key = ec.generate_private_key(ec.SECP256R1())
    builder = _builder(_subject(name), _subject(name), key.public_key(), _CA_LIFETIME, is_ca=True)
    return _pem(builder.sign(key, hashes.SHA256())), _key_pem(key)


def new_shared_certificate(address: str) -> tuple[str, str]:
    """Return a self-signed certificate and its key, for a server at an address and for all its clients."""
    key, wanted = ec.generate_private_key(ec.SECP256R1()), Certificate("", "", address, hosts=[address])
    builder = (
        _builder(_subject(address), _subject(address), key.public_key(), _CA_LIFETIME, is_ca=False)
        .add_extension(x509.ExtendedKeyUsage(_usages(wanted)), critical=False)
        .add_extension(x509.SubjectAlternativeName(_alt_names(wanted)), critical=False)
    )
    return _pem(builder.sign(key, hashes.SHA256())), _key_pem(key)


def cross_signed(ca: str, former_ca: str, former_key: str, *, for_clients: bool = False) -> str:
    """Return a CA's certificate as issued by the former CA, so that clients of the former accept it."""
    new, former = load(ca), load(former_ca)
    builder = _builder(new.subject, former.subject, new, _CA_LIFETIME, is_ca=True)
    builder = builder.add_extension(_authority_key_identifier(former), critical=False)
    if not for_clients:  # Otherwise the new CA's clients could log in wherever the former CA is trusted.
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        builder = builder.add_extension(usage, critical=False)
    return _pem(builder.sign(load_key(former_key), hashes.SHA256()))


def new_request(name: str, group: str) -> tuple[str, str]:
    """Return a certificate signing request and its new private key, in PEM format."""
    key = ec.generate_private_key(ec.SECP256R1())
    request = x509.CertificateSigningRequestBuilder(_subject(name, group)).sign(key, hashes.SHA256())
    return request.public_bytes(serialization.Encoding.PEM).decode(), _key_pem(key)


def public_key(key: str) -> str:
    """Return the public half of a private key, in PEM format."""
    encoding, form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return str(load_key(key).public_key().public_bytes(encoding, form).decode())


def key_id(key: str) -> str:
    """Return the ID by which a service account token names the key that has signed it."""
    return base64.urlsafe_b64encode(hashlib.sha256(_public_der(load_key(key))).digest()).decode().rstrip("=")


def blocks(text: str) -> list[str]:
    """Return the PEM blocks of a text."""
    return re.findall(r"(?s)-----BEGIN .*?-----END [A-Z ]+-----", text)


def is_issued_by(certificate: str, ca: str) -> bool:
    """Return whether a certificate names a CA's key as its issuer's."""
    return bool(
        _extension(load(certificate), x509.AuthorityKeyIdentifier) == _authority_key_identifier(load(ca))
    )


def names_as_issuer(certificate: str, ca: str) -> bool:
    """Return whether a CA has issued a certificate. Unlike `is_issued_by`, this needs no key identifier."""
    found, issuer = load(certificate), load(ca)
    if found.issuer != issuer.subject:
        return False
    if named := getattr(_extension(found, x509.AuthorityKeyIdentifier), "key_identifier", None):
        return bool(named == _authority_key_identifier(issuer).key_identifier)
    # kubeadm gives the CA of every cluster the same name.
    return found.subject != found.issuer or _public_der(found) == _public_der(issuer)


def is_intermediate(ca: str) -> bool:
    """Return whether another CA has issued a CA's certificate."""
    return (found := load(ca)).issuer != found.subject


def ca_fault(certificate: str, key: str, chain: str | None) -> str | None:
    """Say why a site's own CA cannot be the cluster's. Raise ValueError if a file cannot be parsed."""
    found = load(certificate)
    if len(blocks(certificate)) > 1:
        return "ca.crt has several certificates; move all but the CA's own to chain.crt"
    if not getattr(_extension(found, x509.BasicConstraints), "ca", False):
        return "ca.crt is not the certificate of a CA"
    if not belong_together(certificate, key):
        return "ca.key is not the key of ca.crt"
    if is_intermediate(certificate) and found.issuer not in [load(ca).subject for ca in blocks(chain or "")]:
        return "chain.crt lacks the CA that has issued ca.crt"
    return "ca.crt has expired" if time_left(found) < _CLOCK_SKEW else None


def new_signing_key() -> str:
    """Return a new private key for signing service account tokens, in PEM format.

    It is an RSA key, because programs outside the cluster that verify the tokens often support no other.
    """
    return _key_pem(rsa.generate_private_key(public_exponent=65537, key_size=2048))


def belong_together(certificate: str, key: str) -> bool:
    """Return whether a certificate is for a private key. Raise ValueError if either cannot be parsed."""
    return _public_der(load(certificate)) == _public_der(load_key(key))


def load(certificate: str) -> x509.Certificate:
    """Parse a certificate in PEM format, or raise ValueError."""
    return x509.load_pem_x509_certificate(certificate.encode())


def is_certificate(text: str) -> bool:
    """Return whether a text holds one or more certificates in PEM format, and no private key."""
    try:
        load(text)
    except ValueError:
        return False
    return "PRIVATE KEY" not in text


def alt_names(certificate: str) -> list[str]:
    """Return the DNS names and addresses for which a certificate is valid."""
    return [str(name.value) for name in _extension(load(certificate), x509.SubjectAlternativeName) or ()]


def time_left(certificate: x509.Certificate) -> datetime.timedelta:
    """Return the time until a certificate expires. It is negative for an expired certificate."""
    # not_valid_after_utc needs cryptography 42, and early packages of Salt 3006 have version 38.
    end = getattr(certificate, "not_valid_after_utc", None) or certificate.not_valid_after
    return end.replace(tzinfo=datetime.timezone.utc) - _now()


def fault(wanted: Certificate, ca: str) -> str | None:
    """Return why the certificate on disk must be issued again, or None if it is as wanted.

    `ca` is the text that the CA's file should have. A dry run has not written it, as a real run has.
    """
    try:
        text, key = (Path(path).read_text() for path in _paths(wanted))
        if not belong_together(text, key):
            return "its key does not match"
    except FileNotFoundError:
        return "it is missing"
    except ValueError:
        return "it is damaged"
    found = load(text)
    if not is_issued_by(text, ca):
        return "another CA issued it"
    if blocks(text)[1:] != blocks(wanted.chain):
        return "its chain changed"
    if found.subject != _subject(wanted.name, *wanted.groups):
        return "its subject changed"
    if set(_extension(found, x509.SubjectAlternativeName) or ()) != set(_alt_names(wanted)):
        return "its names changed"
    if set(_extension(found, x509.ExtendedKeyUsage) or ()) != set(_usages(wanted)):
        return "its usage changed"
    if time_left(found) > _lifetime(wanted) + _CLOCK_SKEW:
        return "its lifetime was shortened"
    return "it expires soon" if _is_in_last_third(found, wanted) else None


def expires_soon(wanted: Certificate) -> bool:
    """Return whether the certificate on disk has less than a third of its lifetime left."""
    return _is_in_last_third(load(Path(f"{wanted.base}.crt").read_text()), wanted)


def _is_in_last_third(found: x509.Certificate, wanted: Certificate) -> bool:
    return time_left(found) < _lifetime(wanted) / 3


def issue(wanted: Certificate) -> None:
    """Issue a certificate, and write it to disk.

    An existing private key is kept, so that the certificate and the key on disk match at every moment.
    It is replaced only along with the CA or the subject, which may have changed because the key leaked.
    """
    crt_path, key_path = _paths(wanted)
    try:
        kept = None if _is_superseded(wanted) else load_key(Path(key_path).read_text())
    except (FileNotFoundError, ValueError):
        kept = None
    key = _key_pem(kept) if kept else new_key()
    text = signed(wanted, public_key(key))
    if not kept:
        disk.write(key_path, key)
    disk.write(crt_path, text)


def signed(wanted: Certificate, public: str) -> str:
    """Return a certificate for a public key, followed by its chain. Both are in PEM format."""
    ca, key = load(Path(f"{wanted.ca}.crt").read_text()), serialization.load_pem_public_key(public.encode())
    builder = (
        _builder(_subject(wanted.name, *wanted.groups), ca.subject, key, _lifetime(wanted), is_ca=False)
        .add_extension(x509.ExtendedKeyUsage(_usages(wanted)), critical=False)
        .add_extension(_authority_key_identifier(ca), critical=False)
    )
    if wanted.hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(_alt_names(wanted)), critical=False)
    return _pem(builder.sign(load_key(Path(f"{wanted.ca}.key").read_text()), hashes.SHA256())) + wanted.chain


def _is_superseded(wanted: Certificate) -> bool:
    try:
        text, ca = (Path(f"{base}.crt").read_text() for base in (wanted.base, wanted.ca))
        return not is_issued_by(text, ca) or load(text).subject != _subject(wanted.name, *wanted.groups)
    except (FileNotFoundError, ValueError):
        return False


def _builder(
    subject: x509.Name, issuer: x509.Name, key: Any, lifetime: datetime.timedelta, *, is_ca: bool
) -> x509.CertificateBuilder:
    """`key` is a public key, or a certificate whose key and key identifier are kept."""
    own_id = _extension(key, x509.SubjectKeyIdentifier) if isinstance(key, x509.Certificate) else None
    public = key.public_key() if isinstance(key, x509.Certificate) else key
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(public)
        .serial_number(x509.random_serial_number())
        .not_valid_before(_now() - _CLOCK_SKEW)
        .not_valid_after(_now() + lifetime)
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(own_id or x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
    )


def _paths(wanted: Certificate) -> tuple[str, str]:
    return f"{wanted.base}.crt", f"{wanted.base}.key"


def _subject(name: str, *groups: str) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _alt_names(wanted: Certificate) -> list[x509.GeneralName]:
    return [
        x509.IPAddress(ipaddress.ip_address(host))
        if re.fullmatch(r"([0-9]+\.){3}[0-9]+|.*:.*", host)
        else x509.DNSName(host)
        for host in dict.fromkeys(wanted.hosts)
    ]


def _usages(wanted: Certificate) -> list[x509.ObjectIdentifier]:
    server = [ExtendedKeyUsageOID.SERVER_AUTH] if wanted.hosts else []
    return [*server, ExtendedKeyUsageOID.CLIENT_AUTH] if wanted.client else server


def _authority_key_identifier(ca: Any) -> x509.AuthorityKeyIdentifier:
    own = _extension(ca, x509.SubjectKeyIdentifier) or x509.SubjectKeyIdentifier.from_public_key(
        ca.public_key()
    )
    return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(own)


def _extension(certificate: x509.Certificate, kind: Any) -> Any:
    return next((found.value for found in certificate.extensions if isinstance(found.value, kind)), None)


def _lifetime(wanted: Certificate) -> datetime.timedelta:
    return datetime.timedelta(seconds=min(_CA_LIFETIME.total_seconds(), durations.seconds(wanted.lifetime)))


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)


@functools.lru_cache(maxsize=8)
def load_key(key: str) -> Any:
    """Parse an unencrypted private key in PEM format, or raise ValueError."""
    try:
        return serialization.load_pem_private_key(key.encode(), password=None)
    except TypeError as cause:  # The key is encrypted with a password.
        raise ValueError(cause) from None


def _public_der(holder: Any) -> bytes:
    encoding, form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    return bytes(holder.public_key().public_bytes(encoding, form))


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _key_pem(key: Any) -> str:
    pem = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    return str(pem.decode())
