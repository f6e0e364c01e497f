# Borrowed by `tito skip` from the course's solution to 02_totals.
# `tito export 02_totals` puts your own code back.
"""Sums of \"scaled\" numbers"""

# %% auto #0
__all__ = ['doubled_total']

# %% ../../../work/02_totals/02_totals.ipynb #imports
from abacus.core.scale import (
    double,
)

# %% ../../../work/02_totals/02_totals.ipynb #doubled_total
def doubled_total(values):
    ### BEGIN SOLUTION
    return sum(map(double, values))
    ### END SOLUTION
