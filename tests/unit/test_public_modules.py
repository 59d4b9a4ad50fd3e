"""Each execution module names the functions that Salt publishes."""

import importlib
import inspect

import pytest

from tests.support.paths import CHECKOUT

MODULES = sorted(file.stem for file in (CHECKOUT / "_modules").glob("*.py"))


@pytest.mark.parametrize("name", MODULES)
def test_load_names_the_functions_of_the_module(name):
    """Salt reloads a module into its old namespace, where an earlier release's list would stay in force."""
    module = importlib.import_module(name)
    functions = inspect.getmembers(module, inspect.isfunction)
    public = {key for key, function in functions if function.__module__ == name and not key.startswith("_")}
    if name == "k8s_addons":  # The library calls its other functions.
        assert set(module.__load__) < public
    else:
        assert set(module.__load__) == public
