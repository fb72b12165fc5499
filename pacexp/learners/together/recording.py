"""Record the tensor operations of a function as a graph, and rewrite that graph to run faster.

Under `vmap`, the recorded operations are those on whole stacks of trials, the backward pass included.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils._python_dispatch import TorchDispatchMode

from pacexp.backends.table import routine

_ATEN = torch.ops.aten
#: Where one of these keeps a tensor's shape, a replay has no need of it. That is a quarter of all operations.
_RESHAPES = (_ATEN.detach.default, _ATEN.view.default, _ATEN._unsafe_view.default, _ATEN.expand.default)


class Recording(TorchDispatchMode):
    """Holds what a function did in one call. Any tensor that it read besides its arguments is a constant.

    torch's `make_fx` makes such a graph too, but its imports take seconds, and it patches other threads.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor | None]], arguments: Sequence[Tensor]) -> None:
        super().__init__()
        self.graph, self.constants = fx.Graph(), nn.Module()
        #: What each node gave, by the node's name.
        self.values: dict[str, Any] = {}
        # Each value is kept beside its node, so that no other value can take its id.
        self._nodes: dict[int, tuple[Any, fx.Node]] = {}
        for position, tensor in enumerate(arguments):
            self._note(tensor, self.graph.placeholder(f"argument{position}"))
        with self:
            results = function(*arguments)
        self.graph.output(tuple(map(self._node_of, results)))
        # These operations update running statistics without declaring it.
        self.graph.eliminate_dead_code(lambda node: node.is_impure() or "batch_norm" in node.name)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # To tell torch's compiler to skip this class, torch would import that compiler.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is _ATEN.lift_fresh.default:  # Each call of `torch.tensor` makes a tensor of its own.
            func = _ATEN.clone.default
        if torch.Tag.data_dependent_output in func.tags:
            raise RuntimeError(f"what follows {func} may depend on the numbers, and cannot be recorded")
        given, keywords = fx.node.map_aggregate((args, kwargs or {}), self._node_of)
        result = func(*args, **kwargs or {})
        unchanged = func in _RESHAPES and result.shape == args[0].shape
        node = given[0] if unchanged else self.graph.call_function(func, given, keywords)
        self._note(result, node)
        for position, part in enumerate(result if isinstance(result, list | tuple) else ()):
            self._note(part, self.graph.call_function(operator.getitem, (node, position)))
        return result

    def _note(self, value: Any, node: fx.Node) -> None:
        # The detached tensor keeps its shape, even if `squeeze_` later changes the value's.
        self.values[node.name] = value.detach() if isinstance(value, Tensor) else value
        self._nodes[id(value)] = value, node

    def _node_of(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if id(value) not in self._nodes:
            name = f"constant{len(self._nodes)}"
            self.constants.register_buffer(name, value)
            self._note(value, self.graph.get_attr(name))
        return self._nodes[id(value)][1]

    def for_replay(self) -> Callable[..., Any]:
        """Return a function that runs the operations one at a time."""
        graph = self._rewritten(fused=False)
        self._overwrite_dead_tensors(graph)
        return torch.no_grad()(fx.GraphModule(self.constants, graph).forward)

    def for_compiler(self) -> fx.GraphModule:
        """Return the operations in the form that `torch.compile` makes the fastest."""
        return fx.GraphModule(self.constants, self._rewritten(fused=True))

    def _rewritten(self, fused: bool) -> fx.Graph:
        """Copy the graph, with faster stand-ins for the operations that are slow on a CPU."""
        graph = fx.Graph()
        graph.output(graph.graph_copy(self.graph, {}))
        for node in graph.nodes:
            if node.target is _ATEN.tanh.default:
                node.target = routine("stacked_tanh", self.values[node.args[0].name]) or node.target
            elif node.target is _ATEN.bmm.default and self.values[node.name].is_cpu:
                a, b = (self.values[each.name] for each in node.args)
                node.target = _choose_product(a, b, fused) or node.target
        return graph

    def _overwrite_dead_tensors(self, graph: fx.Graph) -> None:
        """Let elementwise operations write over an operand that is not read again, to spare the cache."""

        def memory(node: fx.Node) -> int | None:
            value = self.values.get(node.name)
            return value.untyped_storage().data_ptr() if isinstance(value, Tensor) and value.is_cpu else None

        def layout(node: fx.Node) -> Any:
            value = self.values[node.name]
            return value.shape, value.dtype, value.is_contiguous() or value.stride()

        last_reader = {memory(operand): node for node in graph.nodes for operand in node.all_input_nodes}
        given = {None, *(memory(node) for node in graph.nodes if node.op != "call_function")}
        for node in (node for node in graph.nodes if node.target in _WRITING_FORMS):
            places = [memory(operand) for operand in node.all_input_nodes]
            for operand, place in zip(node.all_input_nodes, places, strict=True):
                dead = place not in given and last_reader[place] is node and places.count(place) == 1
                if dead and layout(operand) == layout(node):
                    node.target, keyword = _WRITING_FORMS[node.target]
                    node.update_kwarg(keyword, operand)
                    break


def _choose_product(a: Tensor, b: Tensor, fused: bool) -> Callable[..., Tensor] | None:
    """Pick a stand-in for `bmm`, which is slow with one term, with one column, and on small matrices."""
    (_, rows, terms), columns = a.shape, b.shape[2]
    if terms == 1 or (fused and 1 in (rows, columns)):
        return _summed_products
    if columns == 1:
        return _row_times_transpose
    # The routine first copies `b` unless its rows are contiguous. That pays only if `a` has many rows.
    return routine("stacked_product", a) if rows >= (8 if b.stride(2) == 1 else 32) else None


def _summed_products(a: Tensor, b: Tensor) -> Tensor:
    """Compute `bmm` as sums of products, which a compiler fuses with the operations around them."""
    return (a * b if a.shape[2] == 1 else (a[..., None] * b[:, None]).sum(2)).contiguous()


def _row_times_transpose(a: Tensor, b: Tensor) -> Tensor:
    return torch.bmm(b.mT, a.mT).view(len(a), -1, 1)


def _relu(x: Tensor, out: Tensor) -> Tensor:
    """Write ReLU straight into `out`. torch's `relu.out` computes it elsewhere, and then copies it."""
    return torch.clamp_min(x, 0, out=out)


#: For the commonest elementwise operations, a form that writes into a given tensor, and its keyword for that.
_WRITING_FORMS: dict[Any, tuple[Callable[..., Tensor], str]] = {
    _ATEN.add.Tensor: (torch.add, "out"),
    _ATEN.sub.Tensor: (torch.sub, "out"),
    _ATEN.mul.Tensor: (torch.mul, "out"),
    _ATEN.relu.default: (_relu, "out"),
    _ATEN.sigmoid.default: (torch.sigmoid, "out"),
    _ATEN.threshold_backward.default: (_ATEN.threshold_backward.grad_input, "grad_input"),
    _ATEN.tanh_backward.default: (_ATEN.tanh_backward.grad_input, "grad_input"),
    _ATEN.sigmoid_backward.default: (_ATEN.sigmoid_backward.grad_input, "grad_input"),
}
