"""Answer every ATen call with tensors that have no data, and keep the list of operators."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils.flop_counter import flop_registry

from llmperf.dnn.capture.describing import describe, name_of
from llmperf.dnn.capture.guesses import even_split, stand_in
from llmperf.dnn.capture.hollow import MOST_FOLLOWED, Hollow, Layout, Memory
from llmperf.dnn.capture.host import evaluated, stays_on_host
from llmperf.dnn.capture.shapes import Result, found_in, mapped, plan, signature
from llmperf.dnn.operators import MULTIPLYING, Call, Operator, streaming
from llmperf.errors import ModelError

aten = torch.ops.aten

# A model of 400 billion parameters makes a tenth as many calls in a training step.
MOST_CALLS = 500_000
_MOST_ANSWERS = 1000  # in a forward pass; any more, and a loop is waiting for the other answer
_MOST_READ = 1 << 27  # items that are made up when the model reads unknown contents
EVEN_SPLIT = "Some shapes depend on data, as in expert routing: an even split is assumed."
_READING = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
_SHAPE_ONLY = ("_like", "new_zeros", "new_ones", "new_full")


@dataclass(frozen=True)
class _Plan:
    returned: Any
    results: list[Result]
    changed: list[int]  # the operands that are written in place
    operators: list[Operator]
    is_small: bool


def _changed(func: Any, args: Any, kwargs: Any) -> list[Hollow]:
    declared = func._schema.arguments
    given = dict(zip((own.name for own in declared), args, strict=False)) | kwargs
    names = [own.name for own in declared if own.alias_info and own.alias_info.is_write]
    return found_in([given.get(name) for name in names], Hollow)


class Recorder(TorchDispatchMode):
    """`answer` is what the model gets when it asks a question of its activations."""

    def __init__(self, *, uses_tf32: bool, answer: bool) -> None:
        super().__init__()
        self.memory, self.phase, self.answer = Memory(), "forward", answer
        self.calls: list[Call] = []
        self.warnings: dict[str, None] = {}
        self.answers = 0
        self.outsiders: dict[int, tuple[torch.Tensor, Any]] = {}  # with their gradients
        self._uses_tf32, self._count = uses_tf32, 0
        self._plans: dict[Any, _Plan] = {}
        self._layers = [""]
        # The layer that was current from each of autograd's sequence numbers on.
        self._numbers, self._owners = [0], [""]

    def enter(self, layer: str | None) -> None:
        """None leaves the current layer."""
        if layer is None:
            self._layers.pop()
        else:
            self._layers.append(layer)
        self._numbers.append(torch._C._autograd._get_sequence_nr())
        self._owners.append(self._layers[-1])

    def add(self, operators: list[Operator], *, waits: bool = False) -> None:
        layer = self._layers[-1]
        if not layer and (node := torch._C._current_autograd_node()):
            number = node._sequence_nr()
            # The nodes that store gradients have the largest number there is.
            layer = self._owners[bisect_right(self._numbers, number) - 1]
        for operator in operators:
            if self._uses_tf32 and operator.dtype == "fp32" and operator.kind in MULTIPLYING:
                operator = replace(operator, dtype="tf32")
            if operator.name == "_grouped_mm":
                self.warnings[EVEN_SPLIT] = None
            self.calls.append(Call(operator, layer, self.phase, waits))

    def read(self, tensor: Hollow) -> torch.Tensor:
        """Its contents, or what stands for them."""
        if (contents := tensor.contents()) is not None:
            if tensor.block.is_assumed:
                self.warnings[EVEN_SPLIT] = None
            return contents
        if tensor.form.items > _MOST_READ:
            raise ModelError(
                f"The model reads a tensor of {tensor.form.items:,} items on the host, and the "
                f"limit is {_MOST_READ:,}: predict a smaller batch."
            )
        if tensor.form.items == 1:
            self.answers += self.phase == "forward"
            if self.answers > _MOST_ANSWERS:
                raise ModelError(
                    f"The model reads over {_MOST_ANSWERS:,} values that depend on data: give any "
                    "loop that ends on data a fixed length."
                )
            text = f"The model reads a value that depends on data: {int(self.answer)} is assumed."
        else:
            is_mask = tensor.form.dtype == torch.bool
            text = EVEN_SPLIT if is_mask else "The model reads data: constants stand for them."
        self.warnings[text] = None
        return stand_in(tensor.form, self.answer)

    def fetch(self, tensor: Hollow) -> torch.Tensor:
        """As `read`, with the copy to the host that the model waits for."""
        size = tensor.form.size_bytes
        self.add([streaming("to_host", "indexing", "fp32", 1, 1, size, size)], waits=True)
        return self.read(tensor)

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._count += 1
        if self._count > MOST_CALLS:
            raise ModelError(
                f"The step makes over {MOST_CALLS:,} operator calls, which is the limit: shorten "
                "it, or give any loop that ends on data a fixed length."
            )
        with torch._C.DisableTorchFunction():
            return self._dispatch(func, args, kwargs or {})

    def _dispatch(self, func: Any, args: Any, kwargs: Any) -> Any:
        operands = found_in((args, kwargs), torch.Tensor)
        if func.namespace == "profiler":
            return func(*args, **kwargs)
        if not all(isinstance(operand, Hollow) for operand in operands) or not operands:
            if stays_on_host(func, args, kwargs, operands):
                return func(*args, **kwargs)
            given, (args, kwargs) = args, mapped((args, kwargs), torch.Tensor, self._adopt)
            if operands and func._schema.is_mutable and given[0] is operands[0] is not args[0]:
                self._dispatch(func, args, kwargs)
                return given[0] if func._schema.returns else None
            operands = found_in((args, kwargs), Hollow)
        if func is aten.index.Tensor:
            args = (args[0], self._positions(args[1]))
            operands = found_in(args, Hollow)
        elif any(tag in func.tags for tag in _READING) and not kwargs.get("output_size"):
            return self._run(func, args, kwargs, operands, waits=True)
        key = (func, signature(args), signature(list(kwargs.items())))
        if (planned := self._plans.get(key)) is None:
            try:
                returned = plan(func, args, kwargs)
            except NotImplementedError:  # it has no meta kernel
                return self._run(func, args, kwargs, operands, waits=False)
            planned = self._plans[key] = _planned(func, args, kwargs, operands, returned)
        self.add(planned.operators)
        made = mapped(planned.returned, Result, lambda result: self._make(result, operands))
        if torch.Tag.inplace_view in func.tags and planned.results[0].form != args[0].form:
            self._reshape(func, args, kwargs, planned.results[0].form)
        elif planned.operators:
            self._follow(func, args, kwargs, operands, planned, made)
        return made

    def _adopt(self, tensor: torch.Tensor) -> Hollow:
        if isinstance(tensor, Hollow):
            return tensor
        if tensor.requires_grad and tensor.is_leaf:
            self.outsiders.setdefault(id(tensor), (tensor, tensor.grad))
            tensor.grad = None
        return Hollow.like(tensor, self.memory, with_contents=True)

    def _make(self, result: Result, operands: list[Hollow]) -> Hollow:
        if result.source is None:
            return Hollow.allocate(result.form, self.memory)
        source = operands[result.source]
        return source if result.is_source else Hollow(result.form, source.block)

    def _reshape(self, func: Any, args: Any, kwargs: Any, form: Layout) -> None:
        tensor = args[0]
        return_and_correct_aliasing(func, args, kwargs, tensor)
        if form.span > tensor.form.span:
            tensor.block = Hollow.allocate(form, self.memory).block
        tensor.form = form

    def _positions(self, indices: list[Hollow | None]) -> list[Hollow | None]:
        """A mask is the positions at which it is true, as in ATen."""
        found: list[Hollow | None] = []
        for index in indices:
            if index is None or index.form.dtype not in (torch.bool, torch.uint8):
                found.append(index)
            else:
                where = self._dispatch(aten.nonzero.default, (index,), {})
                found += self._dispatch(aten.unbind.int, (where, 1), {})
        return found

    def _run(self, func: Any, args: Any, kwargs: Any, operands: list[Hollow], waits: bool) -> Any:
        """On the CPU, since only running it tells the shapes of its results."""
        if func is aten._local_scalar_dense.default:
            return self.fetch(args[0]).item()
        known = dict(self.warnings)
        real_args, real_kwargs = mapped((args, kwargs), Hollow, self.read)
        self.warnings = self.warnings if waits else known
        is_known = waits or all(operand.block.contents is not None for operand in operands)
        made = mapped(
            func(*real_args, **real_kwargs),
            torch.Tensor,
            lambda tensor: Hollow.like(tensor, self.memory, with_contents=is_known),
        )
        forms, results = mapped(((args, kwargs), made), Hollow, lambda tensor: tensor.form)
        changed = _changed(func, args, kwargs)
        written = found_in(results, Layout) or [Layout((), (), 0, torch.bool)]
        self.add(describe(func, forms[0], forms[1], written, []), waits=waits)
        return changed[0] if changed and func._schema.returns else made

    def _follow(
        self, func: Any, args: Any, kwargs: Any, operands: list[Hollow], planned: _Plan, made: Any
    ) -> None:
        """Work out the contents of the results, where that is possible and cheap."""
        name, changed = name_of(func), [operands[place] for place in planned.changed]
        results = [tensor for tensor in found_in(made, Hollow) if not changed]
        needed = [] if name.endswith(_SHAPE_ONLY) else operands
        is_known = planned.is_small and all(own.block.contents is not None for own in needed)
        if is_known and (values := evaluated(func, args, kwargs)) is not None:
            for tensor, own in zip(results, values, strict=False):
                tensor.fill(own)
            is_assumed = any(tensor.block.is_assumed for tensor in (*needed, *changed))
            for tensor in results + changed:
                tensor.block.is_assumed = is_assumed
            return
        for tensor in changed:
            tensor.block.contents = None
        for tensor in results:
            if tensor.form.items <= MOST_FOLLOWED and not tensor.form.dtype.is_floating_point:
                guess = even_split(name, args, kwargs, tensor.form)
                if guess is not None:
                    tensor.fill(guess)
                    tensor.block.is_assumed = True


def _planned(func: Any, args: Any, kwargs: Any, operands: list[Hollow], returned: Any) -> _Plan:
    results = found_in(returned, Result)
    changed = [] if torch.Tag.inplace_view in func.tags else _changed(func, args, kwargs)
    new = [result.form for result in results if result.source is None]
    written = [tensor.form for tensor in changed]
    forms = mapped((args, kwargs), Hollow, lambda tensor: tensor.form)
    operators = describe(func, forms[0], forms[1], new, written)
    if operators and operators[0].kind == "unknown" and func.overloadpacket in flop_registry:
        metas = mapped((forms, returned), (Layout, Result), _meta)
        flops = flop_registry[func.overloadpacket](*metas[0][0], **metas[0][1], out_val=metas[1])
        operators = [replace(operators[0], flops=float(flops))]
    places = {id(operand): place for place, operand in enumerate(operands)}
    is_small = all(form.items <= MOST_FOLLOWED for form in new + written) and all(
        own.kind in ("elementwise", "strided", "reduction", "indexing", "pooling", "unknown")
        or own.flops <= MOST_FOLLOWED
        for own in operators
    )
    return _Plan(returned, results, [places[id(t)] for t in changed], operators, is_small)


def _meta(value: Layout | Result) -> torch.Tensor:
    return (value.form if isinstance(value, Result) else value).meta()
