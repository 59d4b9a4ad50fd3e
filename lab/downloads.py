"""Release files under the addresses and in the layouts of their publishers, for cfg01 to serve."""

import hashlib
import os
import tarfile
from collections.abc import Iterable
from pathlib import Path

from lab.artifacts import VERSIONS, binaries, has_hyperkube
from lab.cache import cached
from lab.host import ARCH, write

KUBERNETES_PROGRAMS = (
    *("kubelet", "kubectl", "kube-proxy", "kubeadm"),
    *("kube-apiserver", "kube-controller-manager", "kube-scheduler"),
)


def release(name: str, version: str | None = None) -> Path:
    """A tree of `<host>/<path>` with one release of a name in _PACKERS."""
    version = (version or VERSIONS[name]).removeprefix("v")
    source = binaries(name, version)
    pack = _PACKERS[name]
    recipe = Path(__file__).read_text()
    return cached(f"{name}-{version}-release", lambda into: pack(into, source, f"v{version}"), source, recipe)


def link_tree(source: Path, target: Path) -> None:
    for file in source.rglob("*"):
        if file.is_file():
            link = target / file.relative_to(source)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            os.link(file, link)


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _kubernetes(into: Path, source: Path, tag: str) -> None:
    folder = into / f"dl.k8s.io/release/{tag}/bin/linux/{ARCH}"
    folder.mkdir(parents=True)
    for program in ("hyperkube", "kubectl") if has_hyperkube(tag) else KUBERNETES_PROGRAMS:
        os.link((source / program).resolve(), folder / program)
        write(folder / f"{program}.sha256", sha256(folder / program))


def _etcd(into: Path, source: Path, tag: str) -> None:
    stem = f"etcd-{tag}-linux-{ARCH}"
    archive = into / f"github.com/etcd-io/etcd/releases/download/{tag}/{stem}.tar.gz"
    _archive(archive, stem, [source / name for name in ("etcd", "etcdctl", "etcdutl")], "SHA256SUMS")


def _cni_plugins(into: Path, source: Path, tag: str) -> None:
    name = f"cni-plugins-linux-{ARCH}-{tag}.tgz"
    archive = into / f"github.com/containernetworking/plugins/releases/download/{tag}/{name}"
    _archive(archive, ".", sorted(source.iterdir()), f"{name}.sha256")


def _containerd(into: Path, source: Path, tag: str) -> None:
    name = f"containerd-static-{tag[1:]}-linux-{ARCH}.tar.gz"
    archive = into / f"github.com/containerd/containerd/releases/download/{tag}/{name}"
    programs = [source / program for program in ("containerd", "containerd-shim-runc-v2", "ctr")]
    _archive(archive, "bin", programs, f"{name}.sha256sum")


def _runc(into: Path, source: Path, tag: str) -> None:
    program = into / f"github.com/opencontainers/runc/releases/download/{tag}/runc.{ARCH}"
    write(program, (source / "runc").read_bytes())
    rows = f"{'0' * 64}  runc.riscv64\n{sha256(program)}  {program.name}\n"
    write(program.with_name("runc.sha256sum"), f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{rows}")


def _helm(into: Path, source: Path, tag: str) -> None:
    name = f"helm-{tag}-linux-{ARCH}.tar.gz"
    _archive(into / "get.helm.sh" / name, f"linux-{ARCH}", [source / "helm"], f"{name}.sha256sum")


def _archive(path: Path, folder: str, files: Iterable[Path], checksum_name: str) -> None:
    path.parent.mkdir(parents=True)
    with tarfile.open(path, "w:gz", compresslevel=1, dereference=True) as archive:
        entry = tarfile.TarInfo(folder)
        entry.type, entry.mode = tarfile.DIRTYPE, 0o755
        archive.addfile(entry)
        for file in files:
            archive.add(file, f"{folder}/{file.name}", filter=_executable)
    write(path.with_name(checksum_name), f"{sha256(path)}  {path.name}\n")


def _executable(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mode = 0o755
    return member


_PACKERS = {
    "kubernetes": _kubernetes,
    "etcd": _etcd,
    "cni-plugins": _cni_plugins,
    "containerd": _containerd,
    "runc": _runc,
    "helm": _helm,
}
