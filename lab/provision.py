"""What a node has on its disk and mounted before the formula runs: an identity and a configured Salt."""

import json
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from lab import network
from lab.host import CHECKOUT, call, write
from lab.machine import RUN, Bind, Machine
from lab.mirror import Mirror
from lab.system import SALT_PREFIX

GUEST = Path(__file__).parent / "guest"
PILLAR_ROOT = RUN / "pillar"
MASTER_PKI = RUN / "master-pki"
# Where this exists, the nodes get it in place of the checkout.
FORMULA_COPY = RUN / "formula"
FORMULA_FOLDERS = ("kubernetes", "_modules", "_states", "_grains", "_runners")
# A container's reboot only ends it. This file then tells a reboot from a halt.
REBOOT_MARK = "rebooting"
REBOOT_UNIT = f"""[Unit]
DefaultDependencies=no
Before=shutdown.target
[Service]
Type=oneshot
ExecStart=/usr/bin/touch /{REBOOT_MARK}
"""
COMMON_CONFIG = {
    # The first is free for a test's own states and files.
    "file_roots": {"base": ["/srv/salt", "/srv/formula"]},
    "pillar_roots": {"base": ["/srv/pillar"]},
    "file_ignore_glob": ["*/__pycache__/*"],
    "enable_fqdns_grains": False,
    "enable_gpu_grains": False,
}
MINION_CONFIG = {
    **COMMON_CONFIG,
    "master": network.ipv4("cfg01"),
    "acceptance_wait_time": 1,
    "random_reauth_delay": 1,
    "recon_default": 200,
    "recon_max": 1000,
    "recon_randomize": False,
    "master_tries": -1,
    "mine_enabled": False,
}
MASTER_CONFIG = {
    **COMMON_CONFIG,
    "worker_threads": 3,
    "runner_dirs": ["/srv/formula/_runners"],  # This saves the sync of the runner.
    # A busy lab must not be taken for a dead one.
    "timeout": 60,
    "gather_job_timeout": 60,
    "state_verbose": False,
    "state_output": "mixed",
}


def fill_disk(machine: Machine) -> None:
    name = machine.name
    files = {
        "etc/hostname": f"{name}\n",
        "etc/hosts": network.hosts_file(),
        "etc/resolv.conf": f"nameserver {network.GATEWAY}\n",
        "etc/machine-id": f"{uuid.uuid4().hex}\n",
        "etc/systemd/journald.conf.d/lab.conf": "[Journal]\nReadKMsg=no\nAudit=\n",
        "etc/salt/minion": json.dumps({"id": name, **MINION_CONFIG}, indent=1),
    }
    services = {"salt-minion": f"{SALT_PREFIX}/bin/salt-minion"}
    if name == "cfg01":
        files["etc/salt/master"] = json.dumps(MASTER_CONFIG, indent=1)
        services["salt-master"] = f"{SALT_PREFIX}/bin/salt-master"
        services["mirror"] = "/usr/bin/python3 /opt/lab/serve.py"
    for path, content in files.items():
        write(machine.upper / path, content)
    for service, command in services.items():
        unit = f"[Service]\nExecStart={command}\nRestart=on-failure\n[Install]\nWantedBy=multi-user.target\n"
        _enable_service(machine.upper, service, unit, "multi-user.target")
    _enable_service(machine.upper, "mark-reboot", REBOOT_UNIT, "reboot.target")
    for folder in (machine.upper / "srv/salt", machine.disk / "containerd"):
        folder.mkdir(parents=True)
    _accept_minion_key(machine)


def carry(machine: Machine, files: Mapping[str, Path]) -> None:
    """Link files and folders of the host into a disk, at the paths that are their keys."""
    for path, source in files.items():
        target = machine.upper / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        call("cp", "--archive", "--link", source, target)


def copy_formula(tree: Path) -> None:
    """Replace the lab's copy of the formula. Its top folders stay, because nodes have them mounted."""
    for name in FORMULA_FOLDERS:
        folder = FORMULA_COPY / name
        folder.mkdir(parents=True, exist_ok=True)
        call("find", folder, "-mindepth", "1", "-delete")
        if (tree / name).is_dir():
            shutil.copytree(tree / name, folder, dirs_exist_ok=True)


def binds(machine: Machine, salt: Path) -> list[Bind]:
    # Every node has the formula, for masterless runs; a minion gets its files from the master.
    tree = FORMULA_COPY if FORMULA_COPY.exists() else CHECKOUT
    formula = [tree / folder for folder in FORMULA_FOLDERS if (tree / folder).is_dir()]
    common = [
        Bind(salt, str(SALT_PREFIX)),
        Bind(GUEST, "/opt/lab"),
        # containerd's overlays cannot lie on the node's.
        Bind(machine.disk / "containerd", "/var/lib/containerd", "rw"),
        *(Bind(folder, f"/srv/formula/{folder.name}") for folder in formula),
    ]
    if machine.name != "cfg01":
        return common
    return [
        *common,
        Bind(Mirror.root, "/srv/mirror"),
        Bind(Mirror.log, "/var/log/mirror.log", "rw"),
        Bind(PILLAR_ROOT, "/srv/pillar", "rw"),
        Bind(MASTER_PKI, "/etc/salt/pki/master", "rw"),
    ]


def _enable_service(root: Path, name: str, text: str, target: str) -> None:
    unit = root / f"etc/systemd/system/{name}.service"
    write(unit, text)
    link = unit.parent / f"{target}.wants" / unit.name
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(f"../{unit.name}")


def _accept_minion_key(machine: Machine) -> None:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    write(machine.upper / "etc/salt/pki/minion/minion.pem", private, 0o400)
    write(machine.upper / "etc/salt/pki/minion/minion.pub", public)
    write(MASTER_PKI / "minions" / machine.name, public)
