"""A process that has imported the library imports it again after a sync, and only then."""

import shutil
import subprocess
import sys

from tests.support.paths import CHECKOUT

LOAD = """
def load():
    import _k8s_formula
    _k8s_formula.forget_if_updated()
    from _k8s_formula import sample
    return sample
"""


def run(folder, script):
    library = folder / "_k8s_formula"
    library.mkdir()
    shutil.copy(CHECKOUT / "_modules/_k8s_formula/__init__.py", library)
    (library / "sample.py").write_text("import k8s_addons\nVALUE = 1\n")
    (folder / "k8s_addons.py").write_text(
        "import _k8s_formula\n_k8s_formula.forget_if_updated()\nVALUE = 1\n"
    )
    subprocess.run([sys.executable, "-B", "-c", LOAD + script], cwd=folder, check=True)


def test_unchanged_files_are_not_imported_again(tmp_path):
    run(tmp_path, "assert load() is load()")


def test_a_changed_file_of_the_library_takes_effect(tmp_path):
    run(tmp_path, "load(); open('_k8s_formula/sample.py', 'a').write('VALUE = 2'); assert load().VALUE == 2")


def test_a_changed_decision_on_placement_takes_effect(tmp_path):
    run(
        tmp_path, "load(); open('k8s_addons.py', 'a').write('VALUE = 2'); assert load().k8s_addons.VALUE == 2"
    )


def test_a_flat_module_that_is_still_in_memory_is_replaced(tmp_path):
    flat = "import sys, types; sys.modules['k8s_addons'] = types.ModuleType('k8s_addons')"
    run(tmp_path, f"{flat}; assert load().k8s_addons.VALUE == 1")
