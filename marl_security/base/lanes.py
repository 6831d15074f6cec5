"""Runs of floats that a kernel holds in vector registers.

Numba's own vectoriser writes a running sum back to memory at every term, since the arrays might
overlap. These are plain LLVM vectors, which it splits to suit any processor. Indices go unchecked.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from marl_security.base.compiled import rule

WIDE, NARROW = 64, 16
Lanes = Any
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"lanes{count}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.count))


def _operation(typing: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typing))


def _zeros(count: int) -> Callable[[], Lanes]:
    def zeros(_: Any) -> Any:
        return _LanesType(count)(), lambda *_: ir.Constant(ir.VectorType(_FLOAT, count), None)

    return _operation(zeros)


wide, narrow, single = _zeros(WIDE), _zeros(NARROW), _zeros(1)


def _holds_floats(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (lanes, array, index), kinds = values, signature.args
    data = context.make_array(kinds[1])(context, builder, array).data
    place = builder.gep(data, [context.cast(builder, index, kinds[2], types.intp)])
    return builder.bitcast(place, lanes.type.as_pointer())


@_operation
def load(_: Any, like: Any, array: Any, index: Any) -> Any:
    """As many floats as `like` holds, from this index of the flattened array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, signature, values)
        return builder.load(pointer, align=4, typ=values[0].type)

    return (like(like, array, index), generate) if _holds_floats(array) else None


@_operation
def store(_: Any, lanes: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[0], _pointer(context, builder, signature, values), align=4)

    return (types.none(lanes, array, index), generate) if _holds_floats(array) else None


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    if value.type == vector:
        return value
    first = builder.insert_element(ir.Constant(vector, ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, vector.count)(None))


@_operation
def add_product(_: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor x lanes, where the factor is one float32, or lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factor = _spread(builder, values[1], values[0].type)
        product = builder.fmul(factor, values[2], flags=["contract"])
        return builder.fadd(values[0], product, flags=["contract"])

    return (total(total, factor, lanes), generate) if factor in (types.float32, total) else None


@_operation
def leaky(_: Any, lanes: Any, signs: Any, leak: Any) -> Any:
    """Each lane as it is where its sign is positive, and times the leak elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0].type
        leaked = builder.fmul(_spread(builder, values[2], vector), values[0])
        return builder.select(builder.fcmp_ordered(">", values[1], vector(None)), values[0], leaked)

    return lanes(lanes, signs, types.float32), generate


@_operation
def add_up(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, values[0].type])
        name = f"llvm.vector.reduce.fadd.v{lanes.count}f32"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [_FLOAT(-0.0), values[0]], fastmath=["reassoc"])

    return types.float32(lanes), generate


@_operation
def copy_row(_: Any, source: Any, row: Any, target: Any, place: Any) -> Any:
    """`target[place] = source[row]`, for any rows alike. Numba's own form would allocate."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        starts = []
        for array, index in ((2, 3), (0, 1)):
            held = context.make_array(signature.args[array])(context, builder, values[array])
            size = held.itemsize
            for length in cgutils.unpack_tuple(builder, held.shape)[1:]:
                size = builder.mul(size, length)
            starts.append(cgutils.pointer_add(builder, held.data, builder.mul(size, values[index])))
        cgutils.raw_memmove(builder, starts[0], starts[1], size, 1)

    is_plain = source.layout == target.layout == "C" and source.dtype == target.dtype
    return (types.none(source, types.intp, target, types.intp), generate) if is_plain else None


def across_a_row(block: Callable[..., None]) -> Callable[..., None]:
    """From a rule of (zeros, first index, ...) to one of (width, ...) that covers a whole row."""

    def across(width: int, *rest: Any) -> None:
        first = 0
        while first + WIDE <= width:
            block(wide(), first, *rest)
            first += WIDE
        while first + NARROW <= width:
            block(narrow(), first, *rest)
            first += NARROW
        for last in range(first, width):
            block(single(), last, *rest)

    return rule(across)
