"""The software that every node starts with: a Debian root file system, and Salt."""

from pathlib import Path

from lab.artifacts import DEBIAN_RELEASE, binaries, conda_install
from lab.cache import CACHE, cached
from lab.host import CHECKOUT, call, write

SALT_PREFIX = Path("/opt/salt")
# Salt 3008's own packages bring Python 3.14.
PYTHONS = {"3006": "3.11", "3008": "3.14"}
SALT_SERIES = tuple(PYTHONS)
PACKAGES = (
    "systemd,systemd-sysv,dbus,containerd,runc,iptables,nftables,ipset,conntrack,iproute2,ethtool,socat,"
    "haproxy,kmod,procps,mount,curl,ca-certificates,git,python3,busybox,firewalld,ufw"
)
# These act on the kernel or the terminals, which belong to the host, or only burn its time.
MASKED_UNITS = (
    "systemd-binfmt.service proc-sys-fs-binfmt_misc.automount systemd-modules-load.service "
    "systemd-pstore.service systemd-random-seed.service modprobe@.service getty.target console-getty.service "
    "sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-fs-fuse-connections.mount "
    "dev-hugepages.mount apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer"
)
# The nodes' only apt source holds two packages, so that a test can purge one and have Salt install it.
CUSTOMIZE = f"""
set -e
mkdir -p "$1/srv/apt" && cd "$1/srv/apt"
APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get download conntrack haproxy
for deb in *.deb; do
    dpkg-deb --field "$deb"
    printf 'Filename: ./%s\\nSize: %s\\n' "$deb" "$(stat -c %s "$deb")"
    printf 'SHA256: %.64s\\n\\n' "$(sha256sum "$deb")"
done > Packages
rm -f "$1"/etc/apt/sources.list.d/* "$1/etc/containerd/config.toml"
echo 'deb [trusted=yes] file:/srv/apt ./' > "$1/etc/apt/sources.list"
chroot "$1" systemctl disable containerd haproxy firewalld
chroot "$1" systemctl mask {MASKED_UNITS}
"""
EMULATOR_PACKAGES = "qemu-system-x86,e2fsprogs,apparmor,systemd-resolved,make,mmdebstrap"
# The kernel is only unpacked, because its package would build an initramfs.
ADD_KERNEL = """
cd "$1/tmp"
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}')
apt-get download busybox-static "$kernel"
dpkg-deb --extract busybox-static*.deb "$1/opt/static"
dpkg-deb --extract linux-image*.deb "$1"
rm ./*.deb
chroot "$1" depmod "$(ls "$1/usr/lib/modules")"
"""
# This makes the packages in the current folder a repository.
INDEX = """
for deb in *.deb; do
    name=$(echo "$deb" | tr -d '%~+')
    [ "$name" = "$deb" ] || mv "$deb" "$name"
    dpkg-deb --field "$name"
    printf 'Filename: ./%s\\nSize: %s\\n' "$name" "$(stat -c %s "$name")"
    printf 'SHA256: %.64s\\n\\n' "$(sha256sum "$name")"
done > Packages
"""


def root_file_system(*, emulated: bool = False) -> Path:
    """With `emulated`, it also has a kernel, and the qemu that boots it."""
    packages = f"{PACKAGES},{EMULATOR_PACKAGES}" if emulated else PACKAGES
    hook = f"set -e{ADD_KERNEL}{CUSTOMIZE}" if emulated else CUSTOMIZE

    def bootstrap(into: Path) -> None:
        call(
            *("unshare", "--mount", "mmdebstrap", "--variant=apt", f"--include={packages}"),
            *("--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/locale/*"),
            *(f"--customize-hook={hook}", DEBIAN_RELEASE, into),
        )

    return cached("node-system", bootstrap, DEBIAN_RELEASE, packages, hook)


def with_containerd_2(*, emulated: bool = False) -> Path:
    """The same root file system, with today's containerd and runc in place of Debian's own."""
    system, containerd, runc = root_file_system(emulated=emulated), binaries("containerd"), binaries("runc")

    def replace(into: Path) -> None:
        call("cp", "--archive", "--link", f"{system}/.", into)
        programs = [containerd / name for name in ("containerd", "containerd-shim-runc-v2", "ctr")]
        call("cp", "--remove-destination", *programs, into / "usr/bin")
        call("cp", "--remove-destination", runc / "runc", into / "usr/sbin")

    return cached("node-system-today", replace, system, containerd)


def apt_repository(*packages: str) -> Path:
    """A repository with these packages of Debian, and with what they need that a node lacks."""
    status = root_file_system() / "var/lib/dpkg/status"

    def download(into: Path) -> None:
        options = f'-o Dir::State::status={status} -o Dir::Cache::archives="$1/debs" --no-install-recommends'
        fetch = f'APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get {options} install -dy {" ".join(packages)}'
        hook = f'--extract-hook=set -e; mkdir -p "$1/debs/partial"; cd "$1/debs"; {fetch}\n{INDEX}'
        call("mmdebstrap", "--variant=extract", "--include=netbase", hook, DEBIAN_RELEASE, into)

    return cached("packages", download, status, packages, INDEX) / "debs"


def salt_prefix(series: str) -> Path:
    """Salt with a Python of its own, to be mounted at SALT_PREFIX. Its packages are those of `make setup`."""
    pins = CHECKOUT / f"requirements/salt-{series}.txt"

    def install(into: Path) -> None:
        conda_install(into, SALT_PREFIX, f"python {PYTHONS[series]}.*", "python-gil")
        python = into / "bin/python"
        write(into / "excluded.txt", "timelib\n")  # It is optional to Salt, and needs a C compiler.
        call(
            *(
                CACHE.parent / "bootstrap/bin/uv",
                "pip",
                "install",
                "--quiet",
                "--python",
                python,
                "--link-mode=copy",
            ),
            *("--constraints", pins, "--excludes", into / "excluded.txt", "salt", "reclass-rs"),
        )
        # The prefix is read-only in the nodes, so what is not compiled now is compiled at every start.
        call(
            python, "-Im", "compileall", "-qq", "-j0", "-x", "/tests?/", into / f"lib/python{PYTHONS[series]}"
        )
        for script in into.glob("bin/salt*"):
            body = script.read_text()
            write(script, f"#!{SALT_PREFIX}/bin/python\n{body[body.index('import ') :]}", 0o755)

    return cached(f"salt-{series}", install, PYTHONS[series], pins.read_text())
