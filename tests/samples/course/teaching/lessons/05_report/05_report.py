# %% [markdown]
# # Reports

# %%
#| export
from abacus.core.totals import doubled_total


# %% nbgrader={"grade": false, "grade_id": "Receipt", "locked": false, "schema_version": 3, "solution": true}
#| export
class Receipt:
    def text(self, values):
        ### BEGIN SOLUTION
        return "total " + str(doubled_total(values))
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Receipt-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
assert Receipt().text([2]) == "total 4"
