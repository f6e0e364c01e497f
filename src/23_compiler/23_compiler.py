# %% [markdown]
# # 23 · A compiler
#
# In lesson 21 you fused GELU by hand: you wrote one loop that does all of its steps, so that no
# temporary array goes through memory. But next week somebody will invent another activation
# function, and in lesson 22 even `a * b + a` moved twice as many bytes as it needed to. You cannot
# write a kernel for every formula. Could a program write them for you?
#
# A program that translates other programs into a faster form is a **compiler**. You will write one.
# Your `compile(fn)` will record the ops that an ordinary function runs, remove the needless ones,
# and write fused kernels for the rest.
#
# By the end of this lesson you will be able to:
#
# - turn a Python function into a graph by recording its ops, and say what such a record misses;
# - write three classic compiler optimizations, which remove needless work from a graph;
# - decide which ops can share one loop, and generate the source code of that loop;
# - get a fused kernel for the gradient too, without writing any derivative;
# - count the bytes that compiling saves, and say when it does not pay.

# %%
#| export
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from tinytorch._support.graph.ir import Graph, Node, constant
from tinytorch._support.graph.tracing import TraceError, Tracing
from tinytorch.core.tensor import Op, Shape, Tensor

_all_ = ["TraceError"]

# %%
import numpy as np

import tinytorch as torch
from tinytorch._support.checks import expect
from tinytorch.profiling.profiler import OpMetrics

# %% [markdown]
# Here is GELU as a researcher would first write it. Predict how many ops it runs. Each of them
# reads whole arrays from memory, and writes a new one.


# %%
def gelu_by_hand(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + (0.7978846 * (x + 0.044715 * x * x * x)).tanh())


big = torch.randn(2_000_000)
gelu_by_hand(big)
with OpMetrics() as metrics:
    gelu_by_hand(big)
print(metrics)

# %% [markdown]
# ## Tracing
#
# Your library runs each op at the moment that Python asks for it. That is called **eager mode**. An
# eager library cannot fuse ops, because while it runs one it does not know which will come next. So
# a compiler first needs the whole function, in a form that it can inspect.
#
# Understanding Python source code is hard. It is much easier to run the function once and write
# down every op that it calls. This is called **tracing**. The record is the compiler's
# **intermediate representation**, or IR: a form of the program that lies between the source and the
# machine code.
#
# Our IR is a `Graph`. Its `nodes` is a dict from a name to a `Node`, in the order in which the ops
# ran. Here is the graph of `(x * 2).exp()`:

# %% [markdown]
# ![The function (x * 2).exp() as four lines of IR and as a graph. The input v0 and the constant v1 flow into the mul node v2, which flows into the exp node v3, the output.](diagrams/tracing.png)

# %% [markdown]
# Each name is given a value once, and never changes. This is called **static single assignment**,
# or SSA. It keeps the rest of the lesson simple, since `v2` means the same value wherever it
# appears. (This `Node` is a different class from the autograd node that a tensor has in its
# `grad_fn`.)
#
# `Node(...)` takes these fields, in this order:
#
# | Field | Holds | For `v2`, if `x` is 3 float32s |
# |---|---|---|
# | `op` | the op's name, a string | `"mul"` |
# | `inputs` | a tuple of the *names* of its input nodes | `("v0", "v1")` |
# | `shape` | its result's shape | `(3,)` |
# | `dtype` | its result's dtype | float32 |
# | `requires_grad` | whether its result requires a gradient | `False` |
# | `function` | the `Op` object itself, so that the op can be run again | the op `mul` |
# | `attrs` | a dict of the op's other arguments, such as the dimensions of a sum | `{}` |
#
# Three kinds of node compute nothing, and given code makes them. Their `op` is `"input"` for an
# argument of the function, `"constant"` for a single fixed number, or `"captured"` for any other
# tensor that comes from outside the function, such as a layer's weight.
#
# The given class `Tracing` is a hook, like your profiler in lesson 14, so it sees every op. After
# each one it calls the method `called`, which you write. Your method gets the op, its input
# tensors, its other arguments and its output tensor. It must add a node for that op to the graph,
# and it has two helpers:
#
# - `self.name_of(tensor)` returns the name of the node that made `tensor`.
# - `self.add(node, tensor)` adds `node` to the graph under a new name, and remembers that it made
#   `tensor`.


# %% nbgrader={"grade": false, "grade_id": "Tracer", "locked": false, "schema_version": 3, "solution": true}
#| export
class Tracer(Tracing):
    """A hook that writes down the ops that a function runs, as the nodes of a graph."""

    def called(
        self, op: Op, inputs: tuple[Tensor, ...], attrs: dict[str, Any], output: Tensor
    ) -> None:
        """Called after each op, so that the graph gets a node for it."""
        ### BEGIN SOLUTION
        # A node holds names and not tensors, so that the graph can be run later on other tensors.
        names = tuple(self.name_of(x) for x in inputs)
        node = Node(op.name, names, output.shape, output.dtype, output.requires_grad, op, attrs)
        self.add(node, output)
        ### END SOLUTION


def trace(function: Callable[..., Any], *inputs: Tensor) -> Graph:
    """Run `function` once on these inputs, and return the graph of the ops that it ran."""
    return Tracer().trace(function, inputs).graph


# %% nbgrader={"grade": true, "grade_id": "Tracer-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
graph = trace(lambda x: (x * 2).sum(1) > 0, torch.ones(2, 3, requires_grad=True))
expect(graph.ops, ["mul", "sum", "less"], hint="A node's `op` is the string op.name.")
expect(graph.nodes["v2"].inputs, ("v0", "v1"), hint="A node's `inputs` is a tuple of names.")
expect((graph.nodes["v3"].shape, graph.nodes["v3"].attrs["dims"]), ((2,), (1,)))
expect([graph.nodes[name].requires_grad for name in ("v3", "v5")], [True, False])
expect(graph.nodes["v5"].dtype, np.dtype(bool), hint="Use the dtype of `output`.")
assert isinstance(graph.nodes["v2"].function, Op), "A node's `function` is `op` itself."

# %% [markdown]
# (The check's graph has an op called `less`, because the library computes `a > b` as `b < a`.)
#
# A trace holds ops and nothing else. A Python loop that runs three times leaves three copies of its
# ops. An `if` leaves only the ops of the branch that was taken.
#
# The function below chooses its branch by the values in `x`, so no single graph is right for every
# input. `trace` notices that, and raises an error. Later in the lesson you will see how `compile`
# handles such a function.

# %%
try:
    trace(lambda x: x if x.sum() > 0 else -x, torch.ones(3))
except TraceError as error:
    print(error)

# %% [markdown]
# ## Running a graph
#
# A graph is a program, and you need a way to run it. Give the graph above the argument `[0, 1]`,
# and it computes one value for each node:
#
# | Node | Its value | Values that are no longer needed |
# |---|---|---|
# | `v0 = input` | `[0, 1]` | |
# | `v1 = constant 2.0` | `2` | |
# | `v2 = mul(v0, v1)` | `[0, 2]` | `v0`, `v1` |
# | `v3 = exp(v2)` | `[1, 7.39]` | `v2` |
#
# The last column matters. In eager mode, Python frees a temporary tensor as soon as it has been
# used. If you kept every value until the end, a chain of a hundred ops would hold a hundred arrays
# where two are enough. Working out when each value is last needed is called **liveness analysis**,
# and the graph does it for you.
#
# Write `evaluate`. It returns a list of the output tensors, and keeps no value for longer than it
# is needed. You have these to work with:
#
# | Name | Is |
# |---|---|
# | `graph.inputs` | the names of the function's arguments, in order |
# | `graph.outputs` | the names of its results, in order |
# | `node.run(*tensors)` | the node's value, given the values of its inputs. A constant or a captured tensor has no inputs, and runs with none. An `"input"` node cannot be run. |
# | `graph.expiring[name]` | the last column of the table: the names of the values that are not needed after this node |


# %% nbgrader={"grade": false, "grade_id": "evaluate", "locked": false, "schema_version": 3, "solution": true}
#| export
def evaluate(graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Run the graph on these inputs, and return its outputs."""
    ### BEGIN SOLUTION
    values = dict(zip(graph.inputs, inputs))
    for name, node in graph.nodes.items():
        if node.op != "input":
            values[name] = node.run(*[values[each] for each in node.inputs])
        # Dropping the last reference to a tensor frees its memory.
        for each in graph.expiring[name]:
            del values[each]
    return [values[name] for name in graph.outputs]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "evaluate-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
graph = trace(lambda a, b: (a - b * 2, b), torch.ones(2), torch.ones(2))
results = evaluate(graph, [torch.tensor([10.0, 20.0]), torch.tensor([1.0, 2.0])])
expect([each.tolist() for each in results], [[8, 16], [1, 2]])

# %% [markdown]
# ## Compiler passes
#
# A compiler improves its IR in small steps. Each step is a **compiler pass**: a function that takes
# a graph, and returns a better graph that computes the same results. (It has nothing to do with a
# forward pass, or with a pass over memory.)
#
# A pass must not change the graph that it was given. So it builds a new dict of nodes, and returns
# `replace(graph, nodes=new_nodes)`. Python's `dataclasses.replace` makes a copy of an object with
# some fields changed, and it works on a `Node` too.
#
# The function below wastes work in three ways, and you will write a pass for each. Can you find all
# three?


# %%
def untidy(x: Tensor) -> Tensor:
    x.log()  # left over from an experiment
    scale = torch.tensor(4.0).sqrt()
    return (x * scale).exp() / ((x * scale).exp() + 1)


print(trace(untidy, torch.ones(3)))

# %% [markdown]
# ### Work that nobody uses
#
# `untidy` takes a logarithm and never uses it. Removing such work is called
# **dead-code elimination**.
#
# A node is *live* if it is one of the graph's outputs, or an input of a live node. All the others
# are dead. Notice that a node can be used and still be dead: if the function had computed
# `x.log().sin()`, the `log` would be used, but only by a dead `sin`.

# %% [markdown]
# ![The graph of untidy before and after dead-code elimination. No path leads from the log node v1 to the output v10, so v1 is removed.](diagrams/dead_code.png)

# %% [markdown]
# There is one more way to be live. Some ops have a **side effect**: they change something besides
# their result. `rand` advances the random generator, so removing an unused `rand` would change
# every later random number. Such a node has `node.has_effect` set, and is always live.
#
# Return a graph of the live nodes, in their original order. You need to visit each node only once,
# if you choose the right direction.


# %% nbgrader={"grade": false, "grade_id": "remove_dead_code", "locked": false, "schema_version": 3, "solution": true}
#| export
def remove_dead_code(graph: Graph) -> Graph:
    """A new graph without the nodes whose work makes no difference."""
    ### BEGIN SOLUTION
    # A node's users all come after it. So going backwards, we meet them before the node itself.
    live = set(graph.outputs)
    for name, node in reversed(graph.nodes.items()):
        if name in live or node.has_effect:
            live.add(name)
            live.update(node.inputs)
    return replace(graph, nodes={name: node for name, node in graph.nodes.items() if name in live})
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "remove_dead_code-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
graph = trace(lambda x: [x.log().sin(), torch.rand(2), -x.exp()][-1], torch.ones(3))
expect(
    remove_dead_code(graph).ops,
    ["rand", "exp", "neg"],
    hint="These are the ops that are left. log and sin are dead, and rand has a side effect.",
)
expect(len(graph.ops), 5, hint="This counts the ops in the old graph, which must not change.")

# %% [markdown]
# ### Work that can be done in advance
#
# `untidy` computes $\sqrt{4}$ on every call, and always gets 2. When all of a node's inputs are
# constants, the compiler can run the node once, and put a constant in its place. This is called
# **constant folding**.

# %% [markdown]
# ![The graph before and after constant folding. The sqrt node v3, whose only input is the constant 4, becomes the constant 2 and keeps its name. The constant 4 is left with no users.](diagrams/folding.png)

# %% [markdown]
# The new constant keeps the old node's name, so the nodes that use it need no change. The constant
# 4 is now dead, and you can leave it for dead-code elimination to remove.
#
# One fold can make another possible. In `sqrt(4) + 1`, the `sqrt` becomes the constant 2, and then
# the `add` has only constant inputs and becomes 3. One call of your pass must do both.
#
# A constant node has `node.op == "constant"`, and holds its tensor in `node.value`. The function
# `constant(tensor)` makes a new constant node. Three kinds of node must never be folded:
#
# - a node with a side effect, which has to happen on every call;
# - a node with no inputs, such as an argument of the function;
# - a node that reads a `"captured"` tensor. A captured node has a `value` too, but it is not a
#   constant, because training changes it.


# %% nbgrader={"grade": false, "grade_id": "fold_constants", "locked": false, "schema_version": 3, "solution": true}
#| export
def fold_constants(graph: Graph) -> Graph:
    """A new graph in which what can be known before it runs has become a constant."""
    ### BEGIN SOLUTION
    nodes: dict[str, Node] = {}
    for name, node in graph.nodes.items():
        # Looking in the new dict finds the inputs that have just been folded.
        sources = [nodes[each] for each in node.inputs]
        if sources and not node.has_effect and all(source.op == "constant" for source in sources):
            node = constant(node.run(*[source.run() for source in sources]))
        nodes[name] = node
    return replace(graph, nodes=nodes)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "fold_constants-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
weight = torch.ones(3)
graph = trace(lambda x: x * (torch.tensor(4.0).sqrt() + 1) + weight.exp(), torch.ones(3))
expect(
    fold_constants(graph).ops,
    ["mul", "exp", "add"],
    hint="These are the ops that are left. sqrt(4) + 1 should fold, and weight.exp() should not.",
)
expect(evaluate(fold_constants(graph), [torch.ones(3)])[0], evaluate(graph, [torch.ones(3)])[0])

# %% [markdown]
# ### Work that is done twice
#
# `untidy` computes `(x * scale).exp()` twice. If two nodes apply the same op to the same inputs,
# the compiler can keep the first, and make everything that used the second use the first instead.
# This is called **common-subexpression elimination**, or CSE.

# %% [markdown]
# ![The graph before and after common-subexpression elimination. The second mul, v6, and the second exp, v7, are removed. The add node v9 now reads the first exp, v5.](diagrams/duplicates.png)

# %% [markdown]
# One merge can reveal another:
#
# | Node | After the earlier merges | So |
# |---|---|---|
# | `v4 = mul(v0, v3)` | `mul(v0, v3)` | it is new, and stays |
# | `v5 = exp(v4)` | `exp(v4)` | it is new, and stays |
# | `v6 = mul(v0, v3)` | `mul(v0, v3)` | it is the same as `v4` |
# | `v7 = exp(v6)` | `exp(v4)` | it is the same as `v5` |
# | `v9 = add(v7, v8)` | `add(v5, v8)` | it is new, and stays |
#
# One call of your pass must find all such merges. Afterwards nothing may refer to a removed node:
# neither another node's `inputs`, nor the graph's `outputs`. Both of those are tuples of names.
#
# To compare nodes, use `node.key`. It is equal for two nodes that do the same thing to inputs of
# the same names, and it can be used as a key in a dict. Never merge a node that has a side effect:
# two calls of `rand` must still give different numbers.


# %% nbgrader={"grade": false, "grade_id": "merge_duplicates", "locked": false, "schema_version": 3, "solution": true}
#| export
def merge_duplicates(graph: Graph) -> Graph:
    """A new graph in which work that was done twice is done once."""
    ### BEGIN SOLUTION
    nodes: dict[str, Node] = {}
    first_with_key: dict[Hashable, str] = {}
    new_name: dict[str, str] = {}
    for name, node in graph.nodes.items():
        # Rename the inputs first, so that the key takes the earlier merges into account.
        node = replace(node, inputs=tuple(new_name[each] for each in node.inputs))
        if node.key in first_with_key and not node.has_effect:
            new_name[name] = first_with_key[node.key]
        else:
            first_with_key[node.key] = name
            new_name[name] = name
            nodes[name] = node
    return replace(graph, nodes=nodes, outputs=tuple(new_name[each] for each in graph.outputs))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "merge_duplicates-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
graph = merge_duplicates(trace(lambda x: ((x * 2).exp(), (x * 2).exp(), x * 3), torch.ones(3)))
expect(graph.ops, ["mul", "exp", "mul"], hint="Rename a node's inputs before taking its key.")
expect(graph.outputs[1], graph.outputs[0], hint="The graph's outputs need renaming too.")
graph = merge_duplicates(trace(lambda: torch.rand(2) - torch.rand(2)))
expect(graph.ops, ["rand", "rand", "sub"], hint="Never merge a node that has a side effect.")

# %% [markdown]
# ## Fusion
#
# Those passes help only when the programmer was careless. Fusion helps nearly every function. Its
# first task is to divide the nodes into groups, each of which will become one kernel. A
# **fusion group** is a set of nodes that a single loop computes, one element at a time.
#
# Only the last node of a group, its *root*, is written to memory. The values of the others exist
# for a moment in the processor's registers, and are then gone. That is what saves time. But it
# means that if anything outside a group needs a node's value, that node must be a root.
#
# Here are the groups for `-(e / (e * e).sum())`, where `e = x.exp()`:

# %% [markdown]
# ![A graph of six nodes before and after fusion. The mul v2 and the sum v3 form one group, and the div v4 and the neg v5 form another. The exp v1 is used by both groups, so it stays on its own. After fusion each group is one node with the name of its root.](diagrams/groups.png)

# %% [markdown]
# | Node | Is | Because |
# |---|---|---|
# | `v5 = neg(v4)` | a root | it is an output, so the caller needs it in memory |
# | `v4 = div(v1, v3)` | in the group of `v5` | only that group uses it |
# | `v3 = sum(v2)` | a root | the whole sum must be finished before the first division can start |
# | `v2 = mul(v1, v1)` | in the group of `v3` | only that group uses it, and a sum can add each element as it arrives |
# | `v1 = exp(v0)` | a root | two different groups use it |
# | `v0 = input` | a root | it is in memory already |
#
# So the result is `{"v0": ["v0"], "v1": ["v1"], "v3": ["v2", "v3"], "v5": ["v4", "v5"]}`. Each key
# is a root, and its list is the whole group, in the graph's order. Every node is in exactly one
# list. A node that nothing uses is a root.
#
# Write `find_groups`, and put a node into its users' group whenever that is allowed. Three given
# names help:
#
# - `graph.users[name]` lists the nodes that have this node as an input. A node may have several
#   users, as long as they are all in the same group.
# - `can_join(graph, name, root)` says whether the loop that ends in `root` is able to compute this
#   node. The node must be elementwise (each element of its result depends only on the matching
#   elements of its inputs), and have one element for each turn of the loop. So it says no to `v3`
#   and `v0` above. A matmul is always alone. Constants need no special care: given code copies them
#   into each kernel that uses them.
# - `MAX_FUSED` is the most nodes that a group may have, since a very long kernel is slow to
#   compile. A longer chain of nodes is split into several groups. Fill the group nearest the output
#   first.

# %%
#| export
from tinytorch._support.compiler.groups import MAX_FUSED, can_join, cut_out


# %% nbgrader={"grade": false, "grade_id": "find_groups", "locked": false, "schema_version": 3, "solution": true}
#| export
def find_groups(graph: Graph) -> dict[str, list[str]]:
    """The nodes that can share one kernel: each group's names, under that of its root."""
    ### BEGIN SOLUTION
    groups: dict[str, list[str]] = {}
    root_of: dict[str, str] = {}
    # Going backwards, all of a node's users have their groups before the node has to choose.
    for name in reversed(graph.nodes):
        root = name
        users_roots = {root_of[user] for user in graph.users[name]}
        if len(users_roots) == 1 and name not in graph.outputs:
            (candidate,) = users_roots
            if can_join(graph, name, candidate) and len(groups[candidate]) < MAX_FUSED:
                root = candidate
        root_of[name] = root
        groups.setdefault(root, []).insert(0, name)
    return groups
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "find_groups-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
graph = trace(lambda x: -((e := x.exp()) / (e * e).sum()), torch.ones(3))
expect(find_groups(graph), {"v0": ["v0"], "v1": ["v1"], "v3": ["v2", "v3"], "v5": ["v4", "v5"]})
graph = trace(lambda x: (e := x.exp(), -e), torch.ones(3))
expect(
    sorted(find_groups(graph)),
    ["v0", "v1", "v2"],
    hint="These are the roots. v1 is one of the graph's outputs, so it must be a root too.",
)

# %% [markdown]
# ## Writing the kernel
#
# ### As few loops as possible
#
# A kernel for `x + bias` could have one loop for each dimension of `x`. But only the innermost loop
# uses vector instructions, and it runs best when it is long. So we want few loops, and long ones.
#
# Suppose that `x` has the shape (2, 3, 4), and `bias` has the shape (1, 1, 4). A step along either
# of the first two dimensions moves to a new row of `x`, and stays on the only row of `bias`. Since
# every array treats those two dimensions alike, one loop of 6 can replace both. The last dimension
# cannot join them, because along it `bias` moves too.

# %% [markdown]
# ![x has the shape 2, 3, 4 and bias has the shape 1, 1, 4. The six rows of x follow each other in memory, and all of them use the one row of bias. So the first two dimensions merge, giving the shapes 6, 4 and 1, 4.](diagrams/merging.png)

# %% [markdown]
# `merge_dims` gets a list of shapes, which all have the same number of dimensions. The first is the
# shape of the loop: the number of turns along each dimension, which is (2, 3, 4) above. The others
# are the shapes of the arrays. In each dimension, an array's size is either the loop's size, or 1
# if that array is broadcast.
#
# Two neighbouring dimensions can be merged when exactly the same arrays are broadcast in both. Each
# shape then has one size in their place, the product of the two. A dimension in which the loop's
# size is 1 needs no loop, so it disappears, and the dimensions on either side of it become
# neighbours:
#
# | | the loop | a bias | a column |
# |---|---|---|---|
# | before | (8, 32, 1, 64) | (1, 1, 1, 64) | (8, 32, 1, 1) |
# | after | (256, 64) | (1, 64) | (256, 1) |
#
# Return the new shapes, as a list of tuples. If every dimension disappears, each shape is `()`.


# %% nbgrader={"grade": false, "grade_id": "merge_dims", "locked": false, "schema_version": 3, "solution": true}
#| export
def merge_dims(shapes: Sequence[Shape]) -> list[Shape]:
    """The same number of shapes, with as few dimensions as can be. That may be none."""
    ### BEGIN SOLUTION
    merged: list[Shape] = [() for _ in shapes]
    previous = None
    for sizes in zip(*shapes):  # one dimension at a time
        if sizes[0] == 1:
            continue
        # Two dimensions can share a loop only if each array moves along both, or along neither.
        is_broadcast = [size == 1 for size in sizes]
        if is_broadcast == previous:
            merged = [(*shape[:-1], shape[-1] * size) for shape, size in zip(merged, sizes)]
        else:
            merged = [(*shape, size) for shape, size in zip(merged, sizes)]
        previous = is_broadcast
    return merged
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "merge_dims-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
expect(merge_dims([(8, 32, 1, 64), (1, 1, 1, 64), (8, 32, 1, 1)]), [(256, 64), (1, 64), (256, 1)])
expect(
    merge_dims([(2, 1, 3), (2, 1, 3)]),
    [(6,), (6,)],
    hint="Once the middle dimension has gone, the other two are neighbours and can merge.",
)
expect(
    merge_dims([(2, 3, 4), (1, 3, 1)]),
    [(2, 3, 4), (1, 3, 1)],
    hint="The first and last dimensions are alike, but they are not neighbours.",
)

# %% [markdown]
# ### The body of the loop
#
# Turning the IR into source code is called **code generation**. For us it means building strings of
# Python, which Numba will compile. Given code writes the loops, and the line that stores the
# result. You write the lines that compute one element. Here is `x * 2 - bias`, in which the arrays
# `x` and `bias` are called `a0` and `a1`:
#
# ```python
# for i0 in range(n0):
#     for i1 in range(n1):
#         v0 = a0[i0, i1]     # these five lines are yours
#         v1 = a1[0, i1]
#         v2 = f32(2.0)
#         v3 = v0 * v2
#         v4 = v3 - v1
#         out[i0, i1] = v4
# ```
#
# In the graph, `v3` was a whole tensor. In the loop it is a single number, which can stay in a
# register.
#
# `body` is one fusion group, as a graph of its own. Return one line for each of its nodes, in
# order. `places[n]` is the text that reads the input `body.inputs[n]` from its array: above,
# `places` is `["a0[i0, i1]", "a1[0, i1]"]`. For a node that is not an input, the given
# `expression(node)` returns the text that computes it, such as `"v0 * v2"`.

# %%
#| export
from tinytorch._support.compiler.scalars import expression


# %% nbgrader={"grade": false, "grade_id": "statements", "locked": false, "schema_version": 3, "solution": true}
#| export
def statements(body: Graph, places: Sequence[str]) -> list[str]:
    """The lines of Python that compute one element of a fusion group, with no indentation."""
    ### BEGIN SOLUTION
    # The IR sets each name once, after its inputs, so each node is already a Python assignment.
    place_of = dict(zip(body.inputs, places))
    lines = []
    for name, node in body.nodes.items():
        value = place_of[name] if node.op == "input" else expression(node)
        lines.append(f"{name} = {value}")
    return lines
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "statements-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
body = trace(lambda x, bias: x * 2 - bias, torch.ones(4, 3), torch.ones(3))
expect(
    statements(body, ["a0[i0, i1]", "a1[0, i1]"]),
    ["v0 = a0[i0, i1]", "v1 = a1[0, i1]", "v2 = f32(2.0)", "v3 = v0 * v2", "v4 = v3 - v1"],
)

# %% [markdown]
# ### The fusion pass
#
# The given class `Kernel` puts those pieces together. `Kernel(body)` calls your `merge_dims` and
# `statements` to write a group's source code, and compiles it when it is first called. The cell
# below makes one new op, `FUSED`, which runs whichever kernel it is given.

# %%
#| export
from tinytorch._support import ops as given
from tinytorch._support.compiler.kernel import Kernel
from tinytorch._support.compiler.saved_inputs import SavedInputs

FUSED = given.FUSED.with_kernel(lambda *arrays, kernel, saved: kernel(*arrays))


def run_fused(*inputs: Tensor, kernel: Kernel) -> Tensor:
    """Compute a whole group of ops as one, by its generated kernel."""
    return FUSED(*inputs, kernel=kernel, saved=SavedInputs(kernel, inputs))


# %% [markdown]
# Now write the pass itself. It turns each group of two or more nodes into a single node, as on the
# right of the diagram of groups:
#
# ```text
# before                  after
# v0 = input              v0 = input
# v1 = exp(v0)            v1 = exp(v0)
# v2 = mul(v1, v1)
# v3 = sum(v2)            v3 = fused(v1, kernel=[mul sum])
# v4 = div(v1, v3)
# v5 = neg(v4)            v5 = fused(v1, v3, kernel=[div neg])
# ```
#
# A fused node gives the same result as the group's root did. So it takes the root's name and its
# place in the graph's order, and it is a copy of the root with four fields changed. Its `op` is
# `"fused"`, its `inputs` are the values that the group reads from outside, its `function` is
# `run_fused`, and its `attrs` is a dict that holds the group's `Kernel` under the key `"kernel"`. A
# group of one node has nothing to gain, so that node stays as it is.
#
# The given `cut_out(graph, group)` takes a group's list of names and returns two things: the group
# as a graph of its own, which is the `body` that `Kernel` needs, and the tuple of names that the
# group reads from outside.


# %% nbgrader={"grade": false, "grade_id": "fuse", "locked": false, "schema_version": 3, "solution": true}
#| export
def fuse(graph: Graph) -> Graph:
    """A new graph in which each group of several nodes has become one fused node."""
    ### BEGIN SOLUTION
    groups = find_groups(graph)
    nodes: dict[str, Node] = {}
    # Follow the graph's order and not the groups', so that each node stays after its inputs.
    for name, node in graph.nodes.items():
        if name not in groups:
            continue  # the kernel of its group's root will compute it
        if len(groups[name]) > 1:
            body, inputs = cut_out(graph, groups[name])
            attrs = {"kernel": Kernel(body)}
            node = replace(node, op="fused", inputs=inputs, function=run_fused, attrs=attrs)
        nodes[name] = node
    return replace(graph, nodes=nodes)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "fuse-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
graph = trace(lambda x: -((e := x.exp()) / (e * e).sum()), torch.ones(3))
after = fuse(graph)
expect(list(after.nodes), ["v0", "v1", "v3", "v5"], hint="Keep the roots, in the graph's order.")
expect(after.ops, ["exp", "fused", "fused"], hint="A group of one node stays as it is.")
expect(after.nodes["v5"].inputs, ("v1", "v3"), hint="Use the names that cut_out returns.")
assert after.nodes["v5"].function is run_fused, "A fused node's `function` is run_fused."
assert isinstance(after.nodes["v5"].attrs.get("kernel"), Kernel), (
    'The `attrs` of a fused node must hold a Kernel, under the key "kernel".'
)
expect(len(graph.ops), 5, hint="This counts the ops in the old graph, which must not change.")

# %% [markdown]
# You have now written all the parts of a compiler. `optimise` runs your four passes in order, and
# removes dead code after each. `compile` wraps a function with the given `as_compiled`, which calls
# your `Tracer`, then `optimise`, then your `evaluate`.
#
# Run the next two cells. Follow `untidy` through the passes, and find your lines in its kernel.
# (`compile` numbers the constants before the ops, so the names differ from those in the diagrams.
# In the kernel, the inputs are named `x0`, `x1`, ... and the other values `t0`, `t1`, ...)

# %%
#| export
from tinytorch._support.compiler.function import CompiledFunction, as_compiled


def optimise(graph: Graph) -> dict[str, Graph]:
    """The graph after each pass. A pass may leave unused nodes, so dead code is removed each time."""
    stages = {"as traced": graph}
    for each in (remove_dead_code, fold_constants, merge_duplicates, fuse):
        stages[f"after {each.__name__}"] = graph = remove_dead_code(each(graph))
    return stages


def compile(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """A function, or a model, that gives the same results with its elementwise ops fused.

    PyTorch's options, such as `mode`, are accepted. Only `disable` has an effect.
    """
    return as_compiled(fn, **options)


# %%
tidied = compile(untidy)
print(tidied(torch.tensor([1.0, 2.0, 3.0])), "\n")
tidied.print_ir()
tidied.print_kernels()

# %% [markdown]
# ## When may a graph be used again?
#
# It is tempting to trace a function once, and from then on to run only the graph. Suppose that
# `compile` did that. Predict what the second call below would return, and what it ought to return.

# %%
settings = {"gain": 2.0}


def amplify(x: Tensor) -> Tensor:
    y = x * settings["gain"] + 1
    return y if y.sum() > 0 else -y


fast_amplify = compile(amplify)
print(fast_amplify(torch.ones(2)))
settings["gain"] = -5.0
print(fast_amplify(torch.ones(2)))

# %% [markdown]
# The second result is 4, 4, which is right. The graph of the first call would have returned 3, 3
# again, because it holds the constant 2 and only the first branch.
#
# One remedy is to check, before each call, that nothing the trace relied on has changed. Such a
# check is called a **guard**. Guards on shapes and dtypes are easy to write. But our tracer sees
# only ops. It saw the number 2, and not where that number came from, which might be a dict, a
# global variable, a file or the clock. So it cannot know what to guard. The only sure way to learn
# what a Python function will do is to run it.
#
# So `compile` runs the function's Python code on every call, but delays the arithmetic until a
# result is needed. This is called **lazy evaluation**. An op that could be fused computes nothing
# when it is called. It is written down, and returns a *pending* tensor, which has a shape and a
# dtype but no values yet.
#
# Sooner or later the values are needed: by an `if`, by an op that cannot be fused (such as a matmul
# or a write in place), or because the function returns. The ops written down so far then form a
# graph, and that graph is run. Its outputs are the pending tensors that some variable still refers
# to. A point in the middle of a function where one graph has to end is called a **graph break**.
# Ops on opposite sides of a break cannot be fused.

# %% [markdown]
# ![The second call of amplify, from top to bottom. The mul, add, sum and comparison are only written down. The if needs a value, so they run as the first graph. That is a graph break. The negation is written down next, and runs as a second graph when the function returns.](diagrams/lazy.png)

# %% [markdown]
# Compiling is slow, so the kernels are kept. If the same ops have come before, with the same shapes
# and dtypes, their kernels are used again. If not, your `Tracer` builds their graph and `optimise`
# improves it. The kernels are chosen by the ops that this very call ran, so they can never be out
# of date. And when a constant has a different value from last time, as the gain did, it becomes an
# input of the graph, so that further values need no more compiling.
#
# (A compiled function keeps its kernels even if you edit one of your answers. After an edit, call
# `compile` again.)
#
# ## Gradients
#
# `FUSED` is an op, so autograd needs a backward rule for it, and every kernel needs a different
# one. You might expect to have to write a second compiler for those. But the backward rules of
# lesson 05 are themselves written with tensor ops. So the backward pass through a group is just
# another function of tensors, and the compiler that you have can compile it.
#
# You will write that function. Take a group that computes $y = a \cdot b \cdot b$, at $a = (1, 2)$
# and $b = (3, 4)$, where only $b$ requires a gradient. The derivative for $b$ is $2ab = (6, 16)$.
# If the upstream gradient, the argument `gradient`, is (1, 10), the gradient for $b$ is (6, 160).
# So the function returns `(None, Tensor([6, 160]))`: a tuple with one entry for *every* input,
# which is `None` for an input that requires no gradient.
#
# Let autograd find the derivatives. It needs a computational graph of the group's ops, and the
# fused kernel recorded none. But you have the group's `body`, which has one output, and running it
# op by op records one. Then you can call `grad`, from lesson 05:
#
# ```python
# grad(output, tensors, upstream_gradient, create_graph=..., allow_unused=...)
# ```
#
# It returns a tuple with the gradient for each of `tensors`, and leaves their `.grad` alone. Three
# things about it matter here:
#
# - It raises an error if one of `tensors` does not require a gradient.
# - It raises an error if no gradient reaches one of them, as for `a` in `(a > b) * b`. With
#   `allow_unused=True` it gives `None` for that tensor instead, which is what we want.
# - With `create_graph=True`, the gradients can be differentiated again. Your function has an
#   argument of the same name, to pass on.

# %%
#| export
from tinytorch.core.autograd import grad, gradient_of


# %% nbgrader={"grade": false, "grade_id": "group_gradients", "locked": false, "schema_version": 3, "solution": true}
#| export
def group_gradients(
    body: Graph, gradient: Tensor, inputs: Sequence[Tensor], create_graph: bool = False
) -> tuple[Tensor | None, ...]:
    """A gradient for each input of a fused group, or None for one that requires none."""
    ### BEGIN SOLUTION
    # The fused kernel kept no intermediate values, so compute them again, with autograd watching.
    (output,) = evaluate(body, inputs)
    wanted = [x for x in inputs if x.requires_grad]
    gradients = iter(grad(output, wanted, gradient, create_graph=create_graph, allow_unused=True))
    return tuple(next(gradients) if x.requires_grad else None for x in inputs)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "group_gradients-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
a, b = torch.tensor([1.0, 2.0]), torch.tensor([3.0, 4.0], requires_grad=True)
input_grads = group_gradients(
    trace(lambda a, b: a * b * b, a, b), torch.tensor([1.0, 10.0]), [a, b]
)
expect(
    len(input_grads), 2, hint="This is the length of your tuple. It needs an entry for every input."
)
expect(
    [each is not None for each in input_grads],
    [False, True],
    hint="This says which entries hold a gradient. Only the second input requires one.",
)
expect(input_grads[1], [6, 160], hint="This is b's gradient. Did you pass the upstream gradient?")

# %% [markdown]
# The given backward rule for `FUSED` compiles your `group_gradients`, once for each kernel.


# %%
#| export
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.compiler.backward import CompiledBackward


@gradient_of(FUSED)
def fused_rule(gradient: Tensor, out: Tensor, *_: Tensor, kernel: Kernel, saved: Any) -> Any:
    """The gradients for a fused op's inputs, by a backward pass that is compiled too."""
    inputs = saved.restored(out)  # as they were, even if one has been overwritten since
    if grad_mode.get():  # for a second derivative
        return group_gradients(kernel.body, gradient, inputs, True)
    if kernel.backward is None:
        kernel.backward = CompiledBackward(kernel.body, group_gradients)
    return kernel.backward(gradient, inputs)


# %% [markdown]
# ## Use it
#
# Nobody has told the compiler the derivative of GELU. The cell below compares its gradient with
# that of the library's own GELU, and prints both kernels.
#
# Look at the backward kernel. It starts by repeating the forward computation. That is the
# recomputation of lesson 21: computing a value again is cheaper than writing it to memory and
# reading it back.

# %%
fast_gelu = compile(gelu_by_hand)
x = torch.linspace(-3, 3, 7, requires_grad=True)
fast_gelu(x).sum().backward()
print(x.grad, *grad(torch.nn.functional.gelu(x, approximate="tanh").sum(), x), "", sep="\n")
fast_gelu.print_kernels()

# %% [markdown]
# The compiler also gives lesson 22 another engine to time. There, the case `elementwise`, which is
# `a * b + a`, moved twice as many bytes as `add` on both engines. The next cell times both cases on
# all three engines. Predict which case the compiler will speed up.

# %%
#| export
from tinytorch.benchmarking.operators import AcceleratedEngine


class CompiledEngine(AcceleratedEngine):
    """The accelerated engine, with each piece of work compiled. It can print what it compiles."""

    name = "compiled"

    def __init__(
        self,
        device: str = "cpu",
        threads: int | None = None,
        *,
        print_ir: bool = False,
        print_kernels: bool = False,
    ) -> None:
        super().__init__(device, threads)
        self.print_ir, self.print_kernels = print_ir, print_kernels
        self._compiled = functools.lru_cache(maxsize=8)(self.compile)

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A compiled `function`, which runs accelerated and prints what was asked for."""
        fast = CompiledFunction(function)

        def call(*args: Any, **kwargs: Any) -> Any:
            traces = fast.traces
            with self.session():
                result = fast(*args, **kwargs)
            if fast.traces > traces and self.print_ir:
                fast.print_ir()
            if fast.traces > traces and self.print_kernels:
                fast.print_kernels()
            return result

        return call

    def run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call the compiled form of `function`. The last few are kept, to be used again."""
        chosen = function if function is grad else self._compiled(function)
        return super().run(chosen, *args, **kwargs)

    def reset(self) -> None:
        """Forget the compiled functions, and start the random numbers again."""
        self._compiled.cache_clear()
        super().reset()


# %%
from tinytorch.benchmarking.operators import sweep

engines = ["numpy", "accelerated", "compiled"]
print(sweep(["add", "elementwise"], [2048], engines=engines, dtypes=["float32"]))

# %% [markdown]
# Compare the `elementwise` rows. Fused, its two ops move the same bytes as one `add`, so the
# compiled engine should take about as long for both. On a busy machine the times jump about, and
# you may need to run the cell again. To see what is being timed, put
# `CompiledEngine(print_ir=True, print_kernels=True)` in the list of engines.
#
# ## Optimise: when does it pay?
#
# In lesson 22 you counted an op's memory traffic on paper. With a graph, a program can count it for
# any function, and the count is the same on every machine.
#
# Each node that computes something reads its inputs from memory, and writes its result. Here is
# `a * b + a`, for two arrays of 1,000 float32s:
#
# | Graph | Node | Bytes read | Bytes written |
# |---|---|---|---|
# | as traced | `v2 = mul(v0, v1)` | 8,000 | 4,000 |
# | | `v3 = add(v2, v0)` | 8,000 | 4,000 |
# | after fusion | `v3 = fused(v0, v1)` | 8,000 | 4,000 |
#
# So fusion takes the total from 24,000 bytes to 12,000. Write the function that finds that total.
#
# - Input, constant and captured nodes compute nothing. Their `function` is `None`.
# - An op that uses one input twice, as `x * x` does, reads it only once.
# - Do not count the reading of a constant, which stays in a register.
# - One element takes `node.dtype.itemsize` bytes, and `math.prod(node.shape)` is the number of
#   elements.
#
# (This overestimates an op such as `reshape`, which only makes a view. We will ignore that.)


# %% nbgrader={"grade": false, "grade_id": "memory_traffic", "locked": false, "schema_version": 3, "solution": true}
#| export
def memory_traffic(graph: Graph) -> int:
    """The bytes that one run of the graph reads from memory and writes to it."""
    ### BEGIN SOLUTION
    total = 0
    for name, node in graph.nodes.items():
        if node.function is None:
            continue
        # A set, so that an input that is used twice counts once.
        for each in {name, *node.inputs}:
            value = graph.nodes[each]
            if value.op != "constant":
                total += math.prod(value.shape) * value.dtype.itemsize
    return total
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "memory_traffic-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
graph = trace(lambda a, b: a * b + a, torch.ones(1000), torch.ones(1000))
expect(memory_traffic(graph), 24_000, hint="Each of the two ops reads two arrays and writes one.")
graph = trace(lambda x: x * x > 2, torch.ones(10))
expect(
    memory_traffic(graph),
    130,
    hint="x * x reads 40 bytes and writes 40. The comparison reads 40, and writes 10 one-byte bools.",
)

# %% [markdown]
# Now predict three things about GELU. By what factor does fusion cut its memory traffic? How much
# memory does each form need at its peak? And which form is faster on an input of only ten numbers?

# %%
import matplotlib.pyplot as plt

from tinytorch.utils.profiler import trace_memory, typical_time

for stage, graph in optimise(trace(gelu_by_hand, big)).items():
    print(f"{stage:23} {memory_traffic(graph) / 1e6:4.0f} MB of traffic")

forms: dict[str, Callable[[Tensor], Tensor]] = {"eager": gelu_by_hand, "compiled": fast_gelu}
for name, function in forms.items():
    function(big)
    print(f"{name}: a peak of {trace_memory(functools.partial(function, big))[0]:.0f} MB")

sizes = [10**n for n in range(1, 7)]
figure, axes = plt.subplots(figsize=(6, 3.4), layout="constrained")
for name, function in forms.items():
    times = [typical_time(functools.partial(function, big[:n])) for n in sizes]
    axes.loglog(sizes, np.array(times) * 1e6, "o-", label=name)
axes.set(title="GELU, written by hand", xlabel="elements", ylabel="µs")
axes.legend()
plt.show()

# %% [markdown]
# The nine ops read or write an 8 MB array 22 times, and the fused kernel does so twice. That is why
# the compiled form is usually ahead on the right of the plot. The gain is largest when the
# temporary arrays do not fit in the cache. On a processor with a large cache, or on a busy machine,
# there may be none at these sizes.
#
# On the left there is hardly any traffic to save, and the compiled form is usually no faster, or
# even slower. On every call it writes down its ops and looks up their graph. That is the price of
# never running an out-of-date graph.
#
# The plot leaves out the first call, in which Numba compiles the kernel. That takes as long as many
# eager calls, so compiling pays only for a function that you will call again and again.
#
# These kernels run on one thread. Inside lesson 21's `accelerate()` block, they use all the cores.

# %% [markdown]
# **Written question.** Write two functions of `x`. One returns `x.exp().sin().tanh()`. The other
# computes the same thing, but also returns the result of its `exp`. Trace each on `big`, optimise
# it as the cell above does, and report its `memory_traffic` after fusion. Explain the difference by
# their fusion groups. What is the least traffic that a kernel written by hand would need for the
# second function?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-a-second-output", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The first has 16 MB of traffic, and the second 32 MB. In the first, all three ops are one group,
# which reads `x` and writes the result. In the second, `exp` is an output, so it must be the root
# of a group of its own. One kernel reads `x` and writes the exponentials, and another reads those
# back and writes the result. A kernel written by hand could store both results from one loop, with
# one read and two writes, or 24 MB. This compiler cannot, because each of its kernels has one
# output.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports 16 and 32 MB, and explains that an output must be a root, which makes two
#   groups.
# - 1 point: gives 24 MB, for one loop that reads `x` once and writes both results.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## In PyTorch
#
# `torch.compile` has the same three parts as yours. *TorchDynamo* captures a graph, in an IR called
# FX. *AOTAutograd* traces the backward pass, as you did. *TorchInductor* fuses ops and generates
# code: C++ for a CPU, or Triton, a language for GPU kernels.
#
# TorchDynamo does more than watch ops. It reads the function's *bytecode*, the simple instructions
# into which Python translates source code. So it sees every variable that the function reads, and
# can write a guard for each. When a guard fails, it compiles the function again. When it meets code
# that it cannot follow, it makes a graph break and lets Python run that part.
#
# Other libraries choose differently. JAX's `jit` traces once, as your `trace` does, and asks you to
# write functions that depend only on their arguments and have no side effects. PyTorch/XLA, MLX and
# tinygrad use lazy evaluation, as your `compile` does.
#
# ## What to remember
#
# - Tracing runs a function and records its ops as a graph, the intermediate representation. It does
#   not record Python's branches, loops or variables.
# - A compiler pass turns one graph into a better one. Dead-code elimination, constant folding and
#   common-subexpression elimination remove needless work, and all must respect side effects.
# - Fusion saves memory traffic, not arithmetic. Only the root of a fusion group is written to
#   memory.
# - A graph stays valid only while what it assumed stays true. Guards check that. Lazy evaluation
#   avoids the need, by running the Python code every time.
# - A backward pass is made of ordinary ops, so the same compiler can compile it.

# %% [markdown]
# ## To think over
#
# **1.** Write softmax with `amax`, a subtraction, `exp`, `sum` and a division, and compile it. How
# many times does an array of the input's size go to or from memory? What did your row kernels in
# lesson 21 make use of that this compiler does not?
#
# <details><summary>Answer</summary>
#
# Six times, down from eight. Only the subtraction and `exp` fuse, because both the sum and the
# division use the exponentials. So `amax` reads once, the fused node reads and writes, the sum
# reads, and the division reads and writes.
#
# A row kernel finishes one row before it starts the next, so its later loops find the row in the
# cache. Main memory sees one read and one write. This compiler finishes each reduction for the
# whole array before it goes on.
#
# </details>
#
# **2.** A node whose users are in two groups is written to memory. When would it be better to
# compute it twice, once in each group?
#
# <details><summary>Answer</summary>
#
# When it is cheap to compute, and its inputs are no larger than its result. For `x * 2`, storing
# costs four trips through memory: read `x`, write the result, and read the result twice. Computing
# it in both groups costs two reads of `x`. Storing is better when the node is expensive, or when it
# combines several large arrays, which both groups would then have to read.
#
# </details>
#
# **3.** Why must a pass not replace `x * 0` with `0`, or `(x + y) - y` with `x`?
#
# <details><summary>Answer</summary>
#
# Floating-point numbers do not obey those rules. If `x` is infinite or NaN, `x * 0` is NaN. And in
# float32, with $x = 1$ and $y = 10^8$, the sum is rounded to $10^8$, so `(x + y) - y` is 0. The
# compiled function would give different results from the eager one.
#
# </details>
#
# To read: Ansel and others, *PyTorch 2: Faster Machine Learning Through Dynamic Python Bytecode
# Transformation and Graph Compilation* (2024).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 23`.)

# %%
import tito

tito.test()
