"""Calls of kernels, recorded once and then run without Python, by one thread or several.

A program is a list of stages. The calls of one stage write to different memory, so they may run in any
order and on any thread, with the same result to the last bit. Arrays are recorded by address: a program
sees what they hold when it runs.
"""

import platform
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray

from ddpg.common.jit import free_kernel, helper, kernel

# A call is a row of words. The threads fight over its first, so that has a cache line to itself.
_CLAIM, _STAGE_SIZE, _ENTRY, _KERNEL, _ARGUMENTS, _WORDS = 0, 8, 9, 10, 12, 128
_POSTED, _JOINED, _DONE, _BOARD_WORDS = 8, 24, 40, 48
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_PATIENCE = 100_000 if _IS_X86 else 5_000_000  # turns of an idle loop: a few milliseconds
_WORD = ir.IntType(64)
_ENTRY_TYPE = ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()])


class Program:
    def __init__(self) -> None:
        self._calls: list[ndarray] = []
        self._kept: list[tuple[Any, ...]] = []  # the arrays must outlive their addresses

    def add(self, function: Callable[..., None], *arguments: Any) -> None:
        """A stage of one call."""
        self.add_together(function, [arguments])

    def add_together(self, function: Any, parts: Iterable[tuple[Any, ...]]) -> None:
        """A stage with a call for each tuple of arguments."""
        stage = list(parts)
        for arguments in stage:
            compiled, call = _compiled(function, arguments), np.zeros(_WORDS, np.int64)
            if compiled.signature.return_type != types.none:
                raise TypeError(f"{function.__name__} returns a value, which a program would lose")
            call[_STAGE_SIZE] = len(stage)
            call[_KERNEL] = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
            _compiled(_bind, (call, arguments)).entry_point(call, arguments)  # with exactly these types
            self._calls.append(call)
        self._kept += stage

    def table(self) -> ndarray:
        """What `run` takes. It is valid for as long as this program exists."""
        return np.stack(self._calls)


def new_board() -> ndarray:
    """Where threads meet: the last run posted, the last one joined, and the count of all finished calls."""
    board = np.zeros(_BOARD_WORDS, np.int64)
    board[_DONE] = 1
    return board


def prepare(tables: tuple[ndarray, ...], board: ndarray, with_helpers: bool) -> None:
    """Compile what runs these tables, so that the first run does not wait for it."""
    needed: list[tuple[Any, tuple[Any, ...]]] = [(run, tables[:1])]
    if with_helpers:
        needed += [(post, (board, 0, 0)), (join, (tables, board, 0)), (follow, (tables, board, 0, 0))]
    for function, example in needed:
        _compiled(function, example)


def _compiled(function: Any, arguments: tuple[Any, ...]) -> Any:
    signature = tuple(map(numba.typeof, arguments))
    function.compile(signature)
    return function.overloads[signature]


def _word(context: Any, builder: Any, signature: Any, values: Any, index: Any) -> Any:
    """The address of a word in the array that is an intrinsic's first argument."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [index])


@intrinsic
def _store_call(_: Any, call: Any, arguments: Any) -> Any:
    """Copy the arguments into `call`, with an entry point that hands them to its kernel."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        layout = context.get_value_type(arguments)
        if context.get_abi_sizeof(layout) > 8 * (_WORDS - _ARGUMENTS):
            raise TypeError("a kernel has too many arguments for a program")
        entry = ir.Function(builder.module, _ENTRY_TYPE, builder.module.get_unique_name("entry"))
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        address, packed = (inner.gep(entry.args[0], [cgutils.intp_t(word)]) for word in (_KERNEL, _ARGUMENTS))
        kernel_type = context.call_conv.get_function_type(types.none, tuple(arguments))
        function = inner.inttoptr(inner.load(address), kernel_type.as_pointer())
        unpacked = cgutils.unpack_tuple(inner, inner.load(inner.bitcast(packed, layout.as_pointer()), align=8))
        context.call_conv.call_function(inner, function, types.none, tuple(arguments), unpacked)
        inner.ret_void()

        address, packed = (_word(context, builder, signature, values, cgutils.intp_t(i)) for i in (_ENTRY, _ARGUMENTS))
        builder.store(builder.ptrtoint(entry, _WORD), address)
        builder.store(values[1], builder.bitcast(packed, layout.as_pointer()), align=8)

    return types.none(call, arguments), emit


@intrinsic
def _make_call(_: Any, call: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start, entry = (_word(context, builder, signature, values, cgutils.intp_t(i)) for i in (0, _ENTRY))
        builder.call(builder.inttoptr(builder.load(entry), _ENTRY_TYPE.as_pointer()), [start])

    return types.none(call), emit


@intrinsic
def _read(_: Any, words: Any, index: Any) -> Any:
    """Read a word, and with it all that its writer had written before."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_word(context, builder, signature, values, values[1]), "acquire", 8)

    return types.int64(words, types.int64), emit


def _atomic(operation: str) -> Any:
    @intrinsic
    def change(_: Any, words: Any, index: Any, value: Any) -> Any:
        """Returns what the word held before."""

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            word = _word(context, builder, signature, values, values[1])
            return builder.atomic_rmw(operation, word, values[2], "acq_rel")

        return types.int64(words, types.int64, types.int64), emit

    return change


_add, _raise_to = _atomic("add"), _atomic("max")


@intrinsic
def _pause(_: Any) -> Any:
    """Tell the core that this is an idle loop, which leaves more of it to its other hardware thread."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if _IS_X86:
            nothing = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, nothing, "llvm.x86.sse2.pause"), [])

    return types.none(), emit


@kernel
def _bind(call: ndarray, arguments: tuple[Any, ...]) -> None:
    _store_call(call, arguments)


@helper
def _wait(board: ndarray, count: int) -> None:
    while _read(board, _DONE) < count:
        _pause()


@helper
def _work(table: ndarray, board: ndarray, ticket: int, thread: int, threads: int) -> None:
    """Make the calls that nobody has claimed for this run, whose `ticket` is the count of calls before it.

    A thread starts on its own share of a stage, whose memory its cache still holds, and then takes the others'
    from their end. So nobody waits for a thread that is late: it finds every call claimed.
    """
    first = 0
    while first < len(table):
        size = table[first, _STAGE_SIZE]
        _wait(board, ticket + first)
        if size > 1 or thread == 0 or _read(board, _JOINED) < ticket:  # lone calls are for the thread that waits
            start, stop = thread * size // threads, (thread + 1) * size // threads
            for turn in range(size):
                place = start + turn if start + turn < stop else (stop - 1 - turn) % size
                call = table[first + place]
                if _raise_to(call, _CLAIM, ticket) < ticket:
                    _make_call(call)
                    _add(board, _DONE, 1)
        first += size


@kernel
def run(table: ndarray) -> None:
    """Run a program on this thread alone."""
    for number in range(len(table)):
        _make_call(table[number])


@kernel
def post(board: ndarray, which: int, programs: int) -> None:
    """Offer a run of one of the programs to the threads that `follow`. The run before must be complete."""
    _raise_to(board, _POSTED, _read(board, _DONE) * programs + which)


@free_kernel
def join(tables: tuple[ndarray, ...], board: ndarray, threads: int) -> None:
    """Work on the run that was posted last, until it is complete."""
    ticket, which = divmod(_read(board, _POSTED), len(tables))
    if ticket:
        _raise_to(board, _JOINED, ticket)
        _work(tables[which], board, ticket, 0, threads)
        _wait(board, ticket + len(tables[which]))


@free_kernel
def follow(tables: tuple[ndarray, ...], board: ndarray, thread: int, threads: int) -> None:
    """Help with every run that is posted, until none has been for a while."""
    seen = idle = 0
    while idle < _PATIENCE:
        posted = _read(board, _POSTED)
        if posted == seen:
            idle += 1
            _pause()
        else:
            seen, idle = posted, 0
            _work(tables[posted % len(tables)], board, posted // len(tables), thread, threads)
