# %% [markdown]
# # Scaling
#
# Twice as much, and half as much.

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
    ### BEGIN SOLUTION
    return operator.mul(x, 2)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "double-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
assert double(3) == 6


# %% nbgrader={"grade": false, "grade_id": "halve", "locked": false, "schema_version": 3, "solution": true}
#| export
def halve(x):
    """Half of x."""
    ### BEGIN SOLUTION
    return operator.truediv(x, 2)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "halve-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
assert halve(3) == 1.5


# %%
#| export
def unit():
    return UNIT
