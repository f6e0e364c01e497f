# %% [markdown]
# # Totals

# %%
#| export
from abacus.core.scale import (
    double,
)


# %% nbgrader={"grade": false, "grade_id": "doubled_total", "locked": false, "schema_version": 3, "solution": true}
#| export
def doubled_total(values):
    ### BEGIN SOLUTION
    return sum(map(double, values))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "doubled_total-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
assert doubled_total([1, 4]) == 10
