"""A real masterless Salt in a throwaway root."""

import json
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.paths import CHECKOUT, salt_program
from tests.support.root import Root

FILE_ROOT = "/srv/formula"
PILLAR_ROOT = "/srv/test-pillar"
# Only what a master would serve: Salt walks the whole of a file root.
SERVED = ("kubernetes", "_modules", "_states", "_grains", "_runners")


@dataclass
class Call:
    returncode: int
    value: object
    output: str  # all that was printed and logged


class StateRun:
    """The result of one state run. A run that did not render counts as the failed state `render`."""

    def __init__(self, call):
        self.returncode = call.returncode
        self.output = call.output
        rendered = isinstance(call.value, dict)
        # By Salt's `module_|-id_|-name_|-function` key, in the order of the run.
        self.states = dict(sorted(call.value.items(), key=lambda s: s[1]["__run_num__"])) if rendered else {}
        self.ids = [_id(key) for key in self.states]
        self.failed = {_id(key): s["comment"] for key, s in self.states.items() if s["result"] is False}
        self.changed = {
            _id(key): s["changes"] for key, s in self.states.items() if s["changes"] or s["result"] is None
        }
        if not rendered:
            self.failed = {"render": str(call.value)}

    def __getitem__(self, state_id):
        return list(self.states.values())[self.ids.index(state_id)]


def _id(key):
    return key.split("_|-")[1]


class Minion(Root):
    """A bare node that has never synced a module. Files and Salt's cache persist between calls.

    `pillar` is a dict, the text of an sls, or the Path of one. `grains` and `config` add to the minion's.
    `tree` is the copy of the formula that the minion is served at first.
    """

    def __init__(self, pillar, salt="3008", id="ctl01", grains=None, config=None, share=(), tree=CHECKOUT):
        super().__init__(share if tree == CHECKOUT else (*share, tree))
        self.salt = salt
        self.run("hostname", id.split(".")[0], privileged=True)
        self.write("/etc/hosts", f"127.0.0.1 localhost\n192.0.2.10 {id} {id.split('.')[0]}\n")
        self.serve(tree)
        defaults = {
            "id": id,
            "file_client": "local",
            "file_roots": {"base": [FILE_ROOT]},
            "pillar_roots": {"base": [PILLAR_ROOT]},
            "enable_fqdns_grains": False,
            "enable_gpu_grains": False,
            "grains": {"noservices": True} | (grains or {}),
        }
        self.write("/etc/salt/minion", yaml.safe_dump(defaults | (config or {})))
        self.write(f"{PILLAR_ROOT}/top.sls", "base: {'*': [node]}\n")
        self.set_pillar(pillar)

    def serve(self, tree):
        """Put this copy of the formula in the file root. The modules that the minion has synced stay."""
        # Salt would answer from its cached list of files for another 20 seconds.
        self.run("rm", "-rf", FILE_ROOT, "/var/cache/salt/minion/file_lists")
        self.run("mkdir", "-p", FILE_ROOT)
        self.run("ln", "-s", *(tree / name for name in SERVED), FILE_ROOT)

    def set_pillar(self, pillar):
        if isinstance(pillar, Path):
            pillar = pillar.read_bytes().decode()
        elif not isinstance(pillar, str):
            pillar = "#!yaml\n" + yaml.safe_dump(pillar)  # no Jinja: the values are final
        self.write(f"{PILLAR_ROOT}/node.sls", pillar)

    def call(self, function, *args, **kwargs):
        """Run salt-call. The formula's own functions need an earlier `apply` or `sync`."""
        words = [*args, *(f"{key}={json.dumps(value)}" for key, value in kwargs.items())]
        salt_call = salt_program(self.salt, "salt-call")
        done = self.run(salt_call, "--out=json", "--retcode-passthrough", function, *words, check=False)
        output = done.stdout + done.stderr
        value = json.loads(done.stdout)["local"] if done.stdout.startswith("{") else output
        return Call(done.returncode, value, output)

    def sync(self):
        call = self.call("saltutil.sync_all", refresh=False)
        assert call.returncode == 0, call.output

    def apply(self, sls="kubernetes", **kwargs):
        """`state.apply`, with any of its arguments, such as test=True or exclude="a,b"."""
        return StateRun(self.call("state.apply", sls, **kwargs))

    def converge(self, sls="kubernetes", **kwargs):
        """`apply`, and assert that nothing failed."""
        run = self.apply(sls, **kwargs)
        assert run.states and not run.failed, "\n".join(f"{k}: {v}" for k, v in run.failed.items())
        return run
