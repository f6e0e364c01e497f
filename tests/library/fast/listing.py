"""Runs fast kernels as a captured step does: a dry run, and then the launches that it listed."""

from contextlib import contextmanager
from functools import partial

import numpy as np

import tinytorch as torch
from tinytorch._support.base.storage import owner_of
from tinytorch._support.fast.backend import FAST
from tinytorch._support.fast.dry_runs import Blank, DryRun
from tinytorch._support.fast.launching import launch
from tinytorch.optimization.acceleration import accelerate


def plain(x):
    return x.view(np.ndarray) if isinstance(x, np.ndarray) else x


def blank(inputs):
    return [x.view(Blank) if isinstance(x, np.ndarray) else x for x in inputs]


def from_a_list(function, *inputs, **attrs):
    listing = DryRun()
    results = listing.call(function, *blank(inputs), **attrs)
    results = results if isinstance(results, tuple) else (results,)
    known = {id(owner_of(x)) for x in (*inputs, *listing.made, *listing.constants)}
    for x in (*results, *(x for each in listing.launches for x in each.args)):
        assert not isinstance(x, np.ndarray) or id(owner_of(x)) in known, "NumPy made an array"
    for x in listing.made:  # as NaN, so that reading what was never written shows
        plain(x).reshape(-1).view(np.uint8).fill(255)
    for kernel, blocks, args in listing.launches:
        launch(kernel, blocks, *map(plain, args))
    return tuple(map(plain, results))


class Listing(torch.Hook):
    def around(self, op, inputs, attrs, proceed):
        if (entry := FAST.get(op.name)) and DryRun().call(entry.takes, blank(inputs), attrs):
            op = entry.op
        if op.backend == "fast":
            backward = op.backward.forward if op.has_own_backward else op.backward
            op = op.with_kernel(partial(from_a_list, op.forward), backward=backward, backend="fast")
        return proceed(op, inputs, attrs)


@contextmanager
def listed(threads):
    with accelerate(threads), Listing():
        yield
