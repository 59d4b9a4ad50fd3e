"""One-layer OCI images, written in the layout that guest/serve.py reads."""

import hashlib
import io
import json
import re
import struct
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from lab.artifacts import VERSIONS, binaries
from lab.cache import cached
from lab.host import ARCH, call, write

# What the formula, kubeadm and containerd ask for, over the releases that the lab runs.
PAUSE_TAGS = ("3.1", "3.6", "3.8", "3.9", "3.10", "3.10.1")
SLEEP = b"#!/bin/sh\ntrap 'exit 0' TERM INT\n/bin/sleep infinity &\nwait\n"
# A file capability, as setcap stores it: revision 2, effective, CAP_NET_BIND_SERVICE permitted.
MAY_BIND_LOW_PORTS = {
    "SCHILY.xattr.security.capability": struct.pack("<5I", 0x2000001, 1 << 10, 0, 0, 0).decode()
}


class Image:
    def __init__(self, **config: object) -> None:
        """`config` takes the keys of an OCI image's configuration: Entrypoint, Cmd, User..."""
        self._config = {
            "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
            **config,
        }
        self._members: dict[str, tuple[tarfile.TarInfo, bytes]] = {}
        self._member("/tmp", tarfile.DIRTYPE).mode = 0o1777

    def add(self, path: str, content: Path | bytes, headers: Mapping[str, str] | None = None) -> "Image":
        data = content.read_bytes() if isinstance(content, Path) else content
        self._member(path, tarfile.REGTYPE, data).pax_headers = dict(headers or {})
        return self

    def add_libraries_of(self, program: Path) -> "Image":
        for library in re.findall(r"(/\S+) \(0x", call("ldd", program)):
            self.add(library, Path(library))
        return self

    def add_busybox(self) -> "Image":
        busybox = binaries("busybox") / "busybox"
        for applet in call(busybox, "--list").split():
            self._member(f"/bin/{applet}", tarfile.SYMTYPE).linkname = "busybox"
        return self.add("/bin/busybox", busybox)

    def save(self, store: Path, *references: str) -> None:
        """Publish as each `repository:tag`. A registry's host name in front is dropped."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for member, data in self._members.values():
                archive.addfile(member, io.BytesIO(data))
        layer = buffer.getvalue()
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
        config = {"architecture": ARCH, "os": "linux", "config": self._config, "rootfs": rootfs}
        save(store, json.dumps(config).encode(), [layer], references)

    def _member(self, path: str, kind: bytes, data: bytes = b"") -> tarfile.TarInfo:
        member = tarfile.TarInfo(path.lstrip("/"))
        member.type, member.mode, member.size = kind, 0o755, len(data)
        self._members[member.name] = (member, data)
        return member


def save(store: Path, config: bytes, layers: Iterable[bytes], references: Iterable[str]) -> None:
    """Publish an image as each of `references`."""
    manifest = json.dumps(
        {
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": _blob(store, "config.v1+json", config),
            "layers": [
                _blob(store, "layer.v1.tar" + ("+gzip" if layer[:2] == b"\x1f\x8b" else ""), layer)
                for layer in layers
            ],
        }
    ).encode()
    _blob(store, "manifest.v1+json", manifest)
    for reference in references:
        repository, _, tag = re.sub(r"^[^/]*[.:][^/]*/", "", reference).partition(":")
        write(store / "v2" / repository / "manifests" / (tag or "latest"), manifest)


def stand_in(commands: Iterable[str] = ()) -> Image:
    """busybox whose entry point, and each of `commands`, ignores its arguments and sleeps."""
    image = Image(Entrypoint=["/stand-in"]).add_busybox()
    for command in ("/stand-in", *commands):
        image.add(command if command.startswith("/") else f"/usr/local/bin/{command}", SLEEP)
    return image


def standard_images() -> Path:
    coredns, etcd = binaries("coredns"), binaries("etcd")

    def build(store: Path) -> None:
        write(store / "version", "{}")
        pause = Image(Entrypoint=["/bin/sleep", "infinity"], User="65535:65535").add_busybox()
        pause.save(store, *(f"pause:{tag}" for tag in PAUSE_TAGS))
        Image(Cmd=["sh"]).add_busybox().save(store, "library/busybox:1.37", "busybox:1.37")

        # Like today's official image: no shell, not root, and port 53 through a file capability.
        dns = Image(Entrypoint=["/coredns"], User="65532:65532")
        dns.add("/coredns", coredns / "coredns", MAY_BIND_LOW_PORTS)
        dns.save(store, f"coredns/coredns:v{VERSIONS['coredns']}")

        database = Image(Cmd=["/usr/local/bin/etcd"]).add_busybox().add_libraries_of(etcd / "etcd")
        for program in ("etcd", "etcdctl"):
            database.add(f"/usr/local/bin/{program}", etcd / program)
        database.save(store, f"etcd:{VERSIONS['etcd']}", f"etcd:{VERSIONS['etcd']}-0")

    return cached("images", build, coredns, etcd, Path(__file__).read_text())


def _blob(store: Path, kind: str, content: bytes) -> dict[str, object]:
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    write(store / digest, content)
    return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": len(content)}
