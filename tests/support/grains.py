"""Loads the formula's grains without Salt."""

import importlib.util

from tests.support.paths import CHECKOUT


def version_grain(folder):
    """Return the module of the kubernetes_version grain, which looks for the programs in `folder`."""
    spec = importlib.util.spec_from_file_location("grain", CHECKOUT / "_grains/kubernetes.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module._BIN_DIR, module._RELEASES_DIR = str(folder), str(folder / "opt")
    return module
