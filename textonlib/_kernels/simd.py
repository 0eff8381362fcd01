"""SIMD vectors for Numba kernels.

A vector has a fixed number of lanes of one type. ``+ - * / & >>`` act lane by lane, and the right
operand may be a scalar. LLVM maps vectors to the processor's registers. Every operation except
`multiply_add` rounds identically on all processors, so kernels give the same bits on every machine.
Offsets count the elements of a C-contiguous array, and are not bounds-checked.

The public functions are Numba intrinsics, named after the corresponding SIMD instructions. Each
receives the Numba types of its arguments, after a typing context that callers do not pass.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from llvmlite.ir import Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.registry import cpu_target
from numba.core.types import IntegerLiteral, NumberClass, Type
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_INT16 = ir.IntType(16)
_INT32 = ir.IntType(32)
_CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
#: The number of float32 lanes in a register. The kernel cache is keyed by processor.
LANE_COUNT = 16 if "+avx512bw" in _CPU_FEATURES else 8
#: Annotates a vector in a kernel. Its actual type exists only in Numba.
Lanes: TypeAlias = Any
#: The result of an intrinsic: its signature, and a function that generates its instructions.
Operation: TypeAlias = tuple[Signature, Callable[..., Value]]


class Vector(types.Type):
    """The Numba type of `lane_count` values of `dtype`."""

    def __init__(self, dtype: Type, lane_count: int) -> None:
        self.dtype = dtype
        self.lane_count = lane_count
        super().__init__(f"Vector({dtype}, {lane_count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        element_type = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element_type, vector.lane_count))


class _Emitter:
    """Generates the LLVM instructions of one operation from its Numba signature."""

    def __init__(
        self, context: BaseContext, builder: ir.IRBuilder, sig: Signature, args: Sequence[Value]
    ) -> None:
        self.context = context
        self.builder = builder
        self.args = args
        self.arg_types = sig.args
        self.result_type = context.get_value_type(sig.return_type)

    def shuffle_lanes(self, first: Value, second: Value, indices: Iterable[int]) -> Value:
        """Select lanes from the concatenation of two vectors."""
        indices = list(indices)
        mask = ir.VectorType(_INT32, len(indices))(indices)
        return self.builder.shuffle_vector(first, second, mask)

    def split_vector(self, vector: Value) -> list[Value]:
        """Return the low half and the high half of a vector."""
        half = vector.type.count // 2
        return [self.shuffle_lanes(vector, vector, range(i, i + half)) for i in (0, half)]

    def broadcast_scalar(self, scalar: Value, lane_count: int) -> Value:
        vector = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT32(0))
        return self.shuffle_lanes(vector, vector, [0] * lane_count)

    def cast_argument(self, index: int, dtype: Type) -> Value:
        return self.context.cast(self.builder, self.args[index], self.arg_types[index], dtype)

    def get_operands(self) -> list[Value]:
        """Return the arguments, with scalars broadcast to the vector type of the first."""
        vector = self.arg_types[0]
        operands = list(self.args)
        for index, arg_type in enumerate(self.arg_types):
            if not isinstance(arg_type, Vector):
                scalar = self.cast_argument(index, vector.dtype)
                operands[index] = self.broadcast_scalar(scalar, vector.lane_count)
        return operands

    def get_pointer(self, pointee_type: ir.Type) -> Value:
        """Return a pointer into the array (argument 0) at the offset (argument 1)."""
        array_type = self.arg_types[0]
        if array_type.layout != "C":
            raise TypeError(f"array must be C-contiguous; got layout {array_type.layout!r}")
        array = self.context.make_array(array_type)(self.context, self.builder, self.args[0])
        pointer = self.builder.gep(array.data, [self.cast_argument(1, types.intp)])
        return self.builder.bitcast(pointer, pointee_type.as_pointer())

    def compare_lanes(self, relation: str, first: Value, second: Value) -> Value:
        dtype = self.arg_types[0].dtype
        if isinstance(dtype, types.Float):
            return self.builder.fcmp_ordered(relation, first, second)
        compare = self.builder.icmp_signed if dtype.signed else self.builder.icmp_unsigned
        return compare(relation, first, second)

    def select_lanes(self, relation: str, first: Value, second: Value) -> Value:
        """Take `first` in the lanes where `relation` holds, and `second` in the others."""
        return self.builder.select(self.compare_lanes(relation, first, second), first, second)

    def reduce_lanes(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Reduce argument 0 to a scalar by repeatedly combining its two halves."""
        vector = self.args[0]
        while vector.type.count > 1:
            vector = combine(*self.split_vector(vector))
        return self.builder.extract_element(vector, _INT32(0))

    def call_intrinsic(self, name: str, result_type: ir.Type, args: Sequence[Value]) -> Value:
        function_type = ir.FunctionType(result_type, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, function_type, name)
        return self.builder.call(function, args)

    def call_float_intrinsic(self, name: str) -> Value:
        """Call the overload of an LLVM intrinsic for the float vector type of argument 0."""
        vector = self.arg_types[0]
        name = f"llvm.{name}.v{vector.lane_count}f{vector.dtype.bitwidth}"
        return self.call_intrinsic(name, self.result_type, self.get_operands())


def _make_operation(signature: Signature, emit: Callable[[_Emitter], Value]) -> Operation:
    return signature, lambda *lowering_args: emit(_Emitter(*lowering_args))


def _register_operator(name: str, instruction: str) -> None:
    """Implement a binary operator, and its in-place form, by one LLVM instruction."""

    def infer_type(first: Type, second: Type) -> Vector | None:
        return first if isinstance(first, Vector) else None

    def emit_instruction(*lowering_args: Any) -> Value:
        emitter = _Emitter(*lowering_args)
        prefix = "f" if isinstance(emitter.arg_types[0].dtype, types.Float) else ""
        return getattr(emitter.builder, prefix + instruction)(*emitter.get_operands())

    for function in getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__"):
        type_callable(function)(lambda _: infer_type)
        lower_builtin(function, Vector, types.Any)(emit_instruction)


_register_operator("add", "add")
_register_operator("sub", "sub")
_register_operator("mul", "mul")
_register_operator("truediv", "div")
_register_operator("and", "and_")
_register_operator("rshift", "ashr")

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)


@_intrinsic
def load(_: object, array: types.Array, offset: Type, lane_count: IntegerLiteral) -> Operation:
    """Read `lane_count` consecutive elements. `lane_count` must be a compile-time constant."""

    def emit_load(emitter: _Emitter) -> Value:
        return emitter.builder.load(emitter.get_pointer(emitter.result_type), align=1)

    vector = Vector(array.dtype, lane_count.literal_value)
    return _make_operation(vector(array, offset, lane_count), emit_load)


@_intrinsic
def store(_: object, array: types.Array, offset: Type, vector: Vector) -> Operation:
    """Write a vector to consecutive elements."""

    def emit_store(emitter: _Emitter) -> Value:
        value = emitter.args[2]
        emitter.builder.store(value, emitter.get_pointer(value.type), align=1)
        return emitter.context.get_dummy_value()

    return _make_operation(types.none(array, offset, vector), emit_store)


@_intrinsic
def prefetch(_: object, array: types.Array, offset: Type) -> Operation:
    """Start loading an element into the CPU cache. An out-of-bounds offset is safe."""

    def emit_prefetch(emitter: _Emitter) -> Value:
        # The constants mean: read access, maximum temporal locality, data cache.
        args = [emitter.get_pointer(ir.IntType(8)), _INT32(0), _INT32(3), _INT32(1)]
        emitter.call_intrinsic("llvm.prefetch.p0", ir.VoidType(), args)
        return emitter.context.get_dummy_value()

    return _make_operation(types.none(array, offset), emit_prefetch)


@_intrinsic
def splat(_: object, scalar: Type, lane_count: IntegerLiteral) -> Operation:
    """Broadcast a scalar to every lane."""
    vector = Vector(types.unliteral(scalar), lane_count.literal_value)
    return _make_operation(
        vector(scalar, lane_count),
        lambda emitter: emitter.broadcast_scalar(emitter.args[0], vector.lane_count),
    )


@_intrinsic
def convert(_: object, vector: Vector, scalar_type: NumberClass) -> Operation:
    """Convert each lane to a NumPy scalar type, like a cast in C."""
    source = vector.dtype
    target = scalar_type.dtype

    def emit_conversion(emitter: _Emitter) -> Value:
        if source == target:
            return emitter.args[0]
        is_wider = target.bitwidth > source.bitwidth
        if isinstance(source, types.Float):
            name = "fpext" if is_wider else "fptrunc"
            name = name if isinstance(target, types.Float) else "fptosi"
        elif isinstance(target, types.Float):
            name = "sitofp" if source.signed else "uitofp"
        else:
            name = ("sext" if source.signed else "zext") if is_wider else "trunc"
        return getattr(emitter.builder, name)(emitter.args[0], emitter.result_type)

    return _make_operation(Vector(target, vector.lane_count)(vector, scalar_type), emit_conversion)


@_intrinsic
def bitcast(_: object, vector: Vector, scalar_type: NumberClass) -> Operation:
    """Reinterpret each lane as another type of the same width."""
    return _make_operation(
        Vector(scalar_type.dtype, vector.lane_count)(vector, scalar_type),
        lambda emitter: emitter.builder.bitcast(emitter.args[0], emitter.result_type),
    )


@_intrinsic
def minimum(_: object, first: Vector, second: Type) -> Operation:
    """Return the lane-wise minimum."""
    return _make_operation(
        first(first, second), lambda emitter: emitter.select_lanes("<", *emitter.get_operands())
    )


@_intrinsic
def maximum(_: object, first: Vector, second: Type) -> Operation:
    """Return the lane-wise maximum."""
    return _make_operation(
        first(first, second), lambda emitter: emitter.select_lanes(">", *emitter.get_operands())
    )


@_intrinsic
def absolute(_: object, vector: Vector) -> Operation:
    """Return the absolute value of each lane of a float vector."""
    return _make_operation(vector(vector), lambda emitter: emitter.call_float_intrinsic("fabs"))


@_intrinsic
def multiply_add(_: object, first: Vector, second: Type, third: Type) -> Operation:
    """Return ``first * second + third``, fused if the processor supports it."""
    signature = first(first, second, third)
    return _make_operation(signature, lambda emitter: emitter.call_float_intrinsic("fmuladd"))


@_intrinsic
def reduce_sum(_: object, vector: Vector) -> Operation:
    """Return the sum of the lanes of a float vector."""
    signature = vector.dtype(vector)
    return _make_operation(signature, lambda emitter: emitter.reduce_lanes(emitter.builder.fadd))


@_intrinsic
def reduce_min(_: object, vector: Vector) -> Operation:
    """Return the minimum of the lanes."""

    def emit_reduction(emitter: _Emitter) -> Value:
        return emitter.reduce_lanes(partial(emitter.select_lanes, "<"))

    return _make_operation(vector.dtype(vector), emit_reduction)


@_intrinsic
def compare_less_equal(_: object, first: Vector, second: Type) -> Operation:
    """Return a bit mask whose bit i is set unless lane i of `first` exceeds that of `second`."""

    def emit_comparison(emitter: _Emitter) -> Value:
        flags = emitter.builder.not_(emitter.compare_lanes(">", *emitter.get_operands()))
        bits = emitter.builder.bitcast(flags, ir.IntType(first.lane_count))
        return emitter.builder.zext(bits, emitter.result_type)

    return _make_operation(types.int64(first, second), emit_comparison)


@_intrinsic
def compare_greater_equal(_: object, first: Vector, second: Type) -> Operation:
    """Return a uint8 vector that is 255 where ``first >= second``, and 0 elsewhere."""

    def emit_comparison(emitter: _Emitter) -> Value:
        flags = emitter.compare_lanes(">=", *emitter.get_operands())
        return emitter.builder.sext(flags, emitter.result_type)

    return _make_operation(Vector(types.uint8, first.lane_count)(first, second), emit_comparison)


@_intrinsic
def count_trailing_zeros(_: object, mask: Type) -> Operation:
    """Return the index of the lowest set bit of a non-zero integer."""
    return _make_operation(
        mask(mask), lambda emitter: emitter.builder.cttz(emitter.args[0], cgutils.true_bit)
    )


@_intrinsic
def multiply_add_pairs(_: object, unsigned: Vector, word: Type) -> Operation:
    """Multiply 64 uint8 lanes by the four int8 of `word`, cyclically, and add adjacent products.

    This is x86's ``pmaddubsw``. The caller must ensure that the 32 sums fit in int16.
    """

    def emit_products(emitter: _Emitter) -> Value:
        builder = emitter.builder
        left = emitter.args[0]
        right = builder.bitcast(emitter.broadcast_scalar(emitter.args[1], 16), left.type)
        if "+avx512bw" in _CPU_FEATURES:
            name = "llvm.x86.avx512.pmaddubs.w.512"
            return emitter.call_intrinsic(name, emitter.result_type, [left, right])
        if "+avx2" in _CPU_FEATURES:
            low, high = (
                emitter.call_intrinsic("llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(_INT16, 16), args)
                for args in zip(*map(emitter.split_vector, (left, right)), strict=True)
            )
            return emitter.shuffle_lanes(low, high, range(32))
        wide_type = ir.VectorType(_INT16, 64)
        products = builder.mul(builder.zext(left, wide_type), builder.sext(right, wide_type))
        even, odd = (emitter.shuffle_lanes(products, products, range(i, 64, 2)) for i in (0, 1))
        return builder.add(even, odd)

    return _make_operation(Vector(types.int16, 32)(unsigned, word), emit_products)


@_intrinsic
def load_columns(
    _: object, array: types.Array, offset: Type, stride: Type, lane_count: IntegerLiteral
) -> Operation:
    """Read a square block with row stride `stride`, and return its `lane_count` columns."""
    size = lane_count.literal_value
    vector = Vector(array.dtype, size)

    def emit_transpose(emitter: _Emitter) -> Value:
        builder = emitter.builder
        row_type = emitter.context.get_value_type(vector)
        start = emitter.get_pointer(row_type.element)
        step = emitter.cast_argument(2, types.intp)
        rows = []
        for i in range(size):
            pointer = builder.gep(start, [builder.mul(step, step.type(i))])
            rows.append(builder.load(builder.bitcast(pointer, row_type.as_pointer()), align=1))
        bit = size // 2
        while bit:  # Swap the off-diagonal quadrants, then those of each quadrant, and so on.
            indices = [lane + (size - bit) * bool(lane & bit) for lane in range(size)]
            rows = [
                emitter.shuffle_lanes(
                    rows[i & ~bit], rows[i | bit], [j + (i & bit) for j in indices]
                )
                for i in range(size)
            ]
            bit //= 2
        return cgutils.pack_array(builder, rows)

    signature = types.UniTuple(vector, size)(array, offset, stride, lane_count)
    return _make_operation(signature, emit_transpose)
