# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   tito:
#     format: 1
#     lesson: 01_scale
# ---

# %% [markdown]
# # Scaling
#
# Twice as much, and half as much.

# %%
# Run this cell first. It finds this folder's abacus and makes this notebook one of its modules.
import sys
from pathlib import Path

_here = Path(globals().get("__file__", "notebook")).resolve()
_roots = [up for up in _here.parents if (up / "settings.ini").exists()]
assert _roots, f"{_here.parent} is not in a workspace: open this notebook from its own folder."
sys.path.insert(0, str(_roots[0] / 'lib'))

from abacus._support.live import stand_in_for

stand_in_for("abacus.core.scale", globals(), _roots[0])

# %%
#| export
import operator

UNIT = 1

# %%
# copy this line if you like
print("a scratch cell")


# %% nbgrader={"grade": false, "grade_id": "double", "locked": false, "schema_version": 3, "solution": true}
#| export
def double(x):
    """Twice x."""
    # YOUR CODE HERE
    return x * 2


# %% nbgrader={"grade": true, "grade_id": "double-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
assert double(3) == 6
print("double: check passed")


# %% nbgrader={"grade": false, "grade_id": "halve", "locked": false, "schema_version": 3, "solution": true}
#| export
def halve(x):
    """Half of x."""
    # YOUR CODE HERE
    raise NotImplementedError()


# %% nbgrader={"grade": true, "grade_id": "halve-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
assert halve(3) == 1.5
print("halve: check passed")


# %%
#| export
def unit():
    return UNIT
