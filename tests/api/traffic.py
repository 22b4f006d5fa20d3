"""Load whose every reply is verified."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import reference
from harness import wait_until

SHAPES = [(1, 2, 6, 6), (1, 2, 6, 6), (2, 2, 6, 6), (1, 2, 9, 40)]


def small_integers(rng, shape):
    """Their sums are exact, so that a reply must equal the reference."""
    return rng.integers(-4, 5, shape).astype(np.float32)


def some_models(client, names=(None, None, None)):
    """Pairs of a model and its weights. A named one is run by its name."""
    models = []
    for seed, name in enumerate(names):
        weights = small_integers(np.random.default_rng(seed), (4, 2, 3, 3))
        model = client.conv(weights, algorithm="direct", name=name)
        models.append((client.model(name) if name else model, weights))
    return models


def _random_calls(models, seed):
    rng = np.random.default_rng(seed)
    while True:
        model, weights = models[rng.integers(len(models))]
        x = small_integers(rng, SHAPES[rng.integers(len(SHAPES))])
        assert np.array_equal(model(x), reference.conv(x, weights))
        yield


class Traffic(contextlib.AbstractContextManager):
    """Callers that run until the `with` block ends. It raises the first failure of any.

    Each of `streams` is one more caller: an endless generator that yields after each reply.
    """

    def __init__(self, models, callers=4, streams=()):
        streams = [*(_random_calls(models, seed) for seed in range(callers)), *streams]
        self._counts = [0] * len(streams)
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(len(streams))
        self._callers = [self._pool.submit(self._call, *pair) for pair in enumerate(streams)]

    def _call(self, index, stream):
        with contextlib.closing(stream):
            while not self._stop.is_set():
                next(stream)
                self._counts[index] += 1

    def wait_for(self, replies):
        """Returns when each caller has had so many more."""
        goals = [count + replies for count in self._counts]

        def reached():
            for caller in self._callers:
                if caller.done():
                    caller.result()
            return all(count >= goal for count, goal in zip(self._counts, goals, strict=True))

        wait_until(reached)

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for caller in self._callers:
            caller.result()
        print(f"{sum(self._counts)} replies verified")
