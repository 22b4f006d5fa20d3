"""A pytest plugin that runs SciPy's own tests of convolution on convd.

The tests come from the installed SciPy. A case counts if it calls one of our functions.

    python -m pytest -p scipy_suite --convd-server ADDRESS [--share 0.1] --pyargs \
        scipy.signal.tests.test_signaltools scipy.ndimage.tests.test_filters
"""

import collections
import random
import re

import pytest
from scipy import ndimage, signal

import convd

MODULES = ["scipy.signal.tests.test_signaltools", "scipy.ndimage.tests.test_filters"]
# The names of the tests that may call one of the functions.
CANDIDATES = re.compile(r"(?i)conv|corr|gauss|uniform|sobel|filter_axes|multiple_modes|extend")
# These only use one to make the answer that they expect of another function.
OTHERS = re.compile(r"Deconvolve|lags|choose_conv|LinearFilter|gradient_magnitude|generic")


def pytest_addoption(parser):
    parser.addoption("--convd-server", default="127.0.0.1:50051")
    parser.addoption("--share", type=float, default=1.0, help="a seeded part of the cases to run")


def pytest_configure(config):
    config.pluginmanager.register(Suite(config))


class Suite:
    def __init__(self, config):
        self._share = config.getoption("--share")
        self._client = convd.Client(config.getoption("--convd-server"))
        self._calls = 0
        self._counts = collections.Counter()
        self._ours = {}  # By SciPy's function.
        for module, ours in ((signal, self._client.signal), (ndimage, self._client.ndimage)):
            for name in (name for name in dir(ours) if not name.startswith("_")):
                self._ours[getattr(module, name)] = self._counted(getattr(ours, name))

    def _counted(self, function):
        def call(*args, **options):
            self._calls += 1
            return function(*args, **options)

        call.__name__ = function.__name__
        return call

    def _swap(self, names, patch):
        for name, value in list(names.items()):
            if callable(value) and any(value is theirs for theirs in self._ours):
                patch.setitem(names, name, self._ours[value])

    def pytest_collection_modifyitems(self, items):
        def wanted(item):
            name = item.nodeid.partition("::")[2]
            chosen = random.Random(name).random() < self._share
            return chosen and CANDIDATES.search(name) and not OTHERS.search(name)

        items[:] = filter(wanted, items)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        self._calls = 0
        with pytest.MonkeyPatch.context() as patch:
            for names in (vars(signal), vars(ndimage), vars(item.module), item.funcargs):
                self._swap(names, patch)
            return (yield)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and self._calls and not report.skipped:
            self._counts[report.outcome] += 1

    def pytest_terminal_summary(self, terminalreporter):
        passed, total = self._counts["passed"], self._counts.total()
        terminalreporter.write_line(f"convd passes {passed} of {total} cases")

    def pytest_unconfigure(self):
        self._client.close()
