import weakref
from dataclasses import replace

import numpy as np
import pytest

import tinytorch as torch
from tinytorch._support.checks import expect, expect_close
from tinytorch._support.compiler.groups import MAX_FUSED
from tinytorch._support.graph.ir import Graph, Node
from tinytorch.optimization import compiler as lesson
from tinytorch.profiling.profiler import OpMetrics

ONES = torch.ones(3)


def groups_of(function, *inputs):
    graph = lesson.trace(function, *inputs)
    groups = lesson.find_groups(graph)
    expect(
        sorted(sum(groups.values(), [])),
        sorted(graph.nodes),
        hint="These are the names in all your groups. Every node must be in exactly one.",
    )
    ordered = [groups[name] for name in graph.nodes if name in groups and graph.nodes[name].inputs]
    return [[graph.nodes[name].op for name in group] for group in ordered]


@pytest.mark.exercise("Tracer")
def test_a_node_can_be_run_again():
    graph = lesson.trace(lambda x: x.sum(0), torch.ones(2, 3))
    expect(graph.nodes[graph.outputs[0]].run(torch.full((2, 3), 4.0)), [8, 8, 8])


@pytest.mark.exercise("evaluate")
def test_a_captured_tensor_is_read_on_each_run():
    weight = torch.ones(3)
    graph = lesson.trace(lambda unused, x: x * weight, ONES, ONES)
    weight += 1
    expect(lesson.evaluate(graph, [ONES, ONES * 3])[0], [6, 6, 6])


@pytest.mark.exercise("evaluate")
def test_a_value_is_freed_once_nothing_needs_it():
    made, alive = [], []

    def step(x):
        alive.append(sum(each() is not None for each in made))
        made.append(weakref.ref(result := x + 1))
        return result

    nodes = {"v0": Node("input", (), (3,), ONES.dtype)}
    nodes |= {
        f"v{n + 1}": Node("step", (f"v{n}",), (3,), ONES.dtype, False, step) for n in range(6)
    }
    expect(lesson.evaluate(Graph(nodes, ("v0",), ("v6",)), [ONES])[0], [7, 7, 7])
    assert max(alive) <= 2, "Values are kept too long. Delete those in graph.expiring[name]."


@pytest.mark.exercise("remove_dead_code")
def test_all_of_a_long_chain_is_live():
    graph = lesson.trace(lambda x: -x.exp().sin().cos(), ONES)
    hint = "The output needs all of these, though it uses most of them only by way of others."
    expect(lesson.remove_dead_code(graph).ops, ["exp", "sin", "cos", "neg"], hint=hint)


@pytest.mark.exercise("remove_dead_code")
def test_what_an_effect_needs_is_live():
    graph = lesson.trace(lambda x: [x.exp().sin(), x.cos(), -x][-1], ONES)
    graph.nodes["v2"] = replace(graph.nodes["v2"], has_effect=True)
    expect(list(lesson.remove_dead_code(graph).nodes), ["v0", "v1", "v2", "v4"])


@pytest.mark.exercise("remove_dead_code")
def test_every_output_is_live_and_the_arguments_keep_their_places():
    graph = lesson.remove_dead_code(lesson.trace(lambda a, b: (b.exp(), -b), ONES, ONES))
    expect((graph.ops, graph.inputs), (["exp", "neg"], ("v0", "v1")))


@pytest.mark.exercise("fold_constants")
def test_effects_are_not_folded():
    graph = lesson.trace(lambda: (torch.rand(2) * 2, torch.tensor(1.0).exp()))
    last = graph.outputs[1]
    graph.nodes[last] = replace(graph.nodes[last], has_effect=True)
    expect(lesson.fold_constants(graph).ops, ["rand", "mul", "exp"])


@pytest.mark.exercise("fold_constants")
def test_operands_keep_their_order_and_the_old_graph_is_left_alone():
    graph = lesson.trace(lambda: torch.tensor(5.0) - 2)
    folded = lesson.fold_constants(graph).nodes[graph.outputs[0]]
    expect(folded.op, "constant", hint="This is the op of the node for 5 - 2, after folding.")
    expect(folded.value, 3)
    expect(graph.ops, ["sub"], hint="These are the old graph's ops, which must not change.")


@pytest.mark.exercise("merge_duplicates")
def test_only_what_is_the_same_is_merged():
    def function(a, b):
        return a - b, b - a, a.sum(0), a.sum(1), (a - b).exp() + (a - b).exp()

    inputs = [torch.rand(2, 2), torch.rand(2, 2)]
    graph = lesson.merge_duplicates(lesson.trace(function, *inputs))
    expect(graph.ops, ["sub", "sub", "sum", "sum", "exp", "add"])
    for found, wanted in zip(lesson.evaluate(graph, inputs), function(*inputs)):
        expect(found, wanted)


@pytest.mark.exercise("find_groups")
def test_a_node_with_two_users_in_one_group_joins_it():
    found = groups_of(lambda x: (e := x.exp()).sin() * e.cos(), ONES)
    expect(found, [["exp", "sin", "cos", "mul"]])


@pytest.mark.exercise("find_groups")
def test_a_product_and_a_broadcast_operand_stay_apart():
    found = groups_of(lambda x, b: ((x.exp() @ x) + b.exp()).relu(), torch.ones(3, 3), ONES)
    expect(found, [["exp"], ["matmul"], ["exp"], ["add", "relu"]])


@pytest.mark.exercise("find_groups")
def test_the_loop_that_counts_is_the_roots():
    found = groups_of(lambda x: [torch.rand(1), x.exp().sin().sum().cos()][1], ONES)
    expect(found, [["exp", "sin", "sum"], ["cos"]])


@pytest.mark.exercise("find_groups")
def test_a_long_chain_is_cut_into_groups():
    def chain(x):
        for _ in range(2 * MAX_FUSED + 3):
            x = x.sin()
        return x

    expect([len(group) for group in groups_of(chain, ONES)], [3, MAX_FUSED, MAX_FUSED])


@pytest.mark.exercise("merge_dims")
@pytest.mark.parametrize(
    "shapes, merged",
    [
        ([(1, 1), (1, 1)], [(), ()]),
        ([(), ()], [(), ()]),
        ([(2, 3, 4), (1, 1, 1)], [(24,), (1,)]),
        ([(2, 3, 4, 5), (2, 1, 1, 5)], [(2, 12, 5), (2, 1, 5)]),
        ([(2, 3, 4, 5), (2, 1, 4, 5)], [(2, 3, 20), (2, 1, 20)]),
        ([(2, 3), (2, 3), (1, 3)], [(2, 3), (2, 3), (1, 3)]),
    ],
)
def test_shapes_worked_on_paper(shapes, merged):
    expect(lesson.merge_dims(shapes), merged)


@pytest.mark.exercise("statements")
def test_the_lines_compute_the_group():
    body = lesson.trace(lambda a, b: (a - b) / 4, ONES, ONES)
    body = replace(body, inputs=body.inputs[::-1])
    names = {"f32": np.float32, "p": [1.0], "q": [9.0]}
    exec("\n".join(lesson.statements(body, ["p[0]", "q[0]"])), names)
    expect(names[body.outputs[0]], 2, hint="places[n] belongs to body.inputs[n].")


@pytest.mark.exercise("fuse")
def test_a_fused_node_takes_the_place_of_its_root():
    def function(x, weight):
        return ((x @ weight).exp() - x).sum(1)

    inputs = [torch.rand(2, 3, requires_grad=True), torch.rand(3, 3)]
    graph = lesson.fuse(lesson.trace(function, *inputs))
    expect(graph.ops, ["matmul", "fused"])
    node = graph.nodes[graph.outputs[0]]
    hint = "These are the fused node's shape and requires_grad, which should be the root's."
    expect((node.shape, node.requires_grad), ((2,), True), hint=hint)
    expect_close(lesson.evaluate(graph, inputs)[0], function(*inputs))


@pytest.mark.exercise("memory_traffic")
def test_traffic_follows_each_values_own_shape_and_dtype():
    weight = torch.ones(3).double()
    graph = lesson.trace(lambda x, unused: (x * weight).sum(1), torch.ones(2, 3).double(), ONES)
    hint = "In float64, mul reads 6 + 3 elements and writes 6. Then sum reads 6 and writes 2."
    expect(lesson.memory_traffic(graph), 8 * 23, hint=hint)


@pytest.mark.exercise("group_gradients")
def test_an_input_that_is_only_compared_has_no_gradient():
    a, b = (torch.tensor(each, requires_grad=True) for each in ([1.0, 5.0], [2.0, 2.0]))
    input_grads = lesson.group_gradients(
        lesson.trace(lambda a, b: (a > b) * b, a, b), ONES[:2], [a, b]
    )
    hint = "This says which entries hold a gradient. In (a > b) * b, only b gets one."
    expect([each is not None for each in input_grads], [False, True], hint=hint)
    expect(input_grads[1], [0, 1])
    assert not input_grads[1].requires_grad and b.grad is None, (
        "Use grad and not backward, and give it the create_graph that you were given."
    )


@pytest.mark.exercise("group_gradients")
def test_the_gradients_can_be_recorded():
    x = torch.tensor([2.0], requires_grad=True)
    (grad_x,) = lesson.group_gradients(lesson.trace(lambda x: x * x * x, x), ONES[:1], [x], True)
    assert grad_x is not None, "x requires a gradient, but its entry in your tuple is None."
    assert grad_x.requires_grad, "Pass create_graph on to grad."
    expect(torch.autograd.grad(grad_x, x)[0], [12])


def test_a_compiled_function_is_one_op_with_the_same_result_and_gradients():
    def function(x, bias):
        return ((x * 2 + bias).tanh() * x).sum(1)

    inputs = torch.randn(4, 3, requires_grad=True), torch.randn(3, requires_grad=True)
    compiled = lesson.compile(function)
    found, wanted = compiled(*inputs), function(*inputs)
    expect_close(found, wanted, atol=1e-5)
    for ours, theirs in zip(*(torch.autograd.grad(y.sum(), inputs) for y in (found, wanted))):
        expect_close(ours, theirs, atol=1e-5)
    with OpMetrics() as metrics:
        compiled(*inputs)
    expect([metrics.calls(name) for name in ("fused", "mul", "tanh", "sum")], [1, 0, 0, 0])
