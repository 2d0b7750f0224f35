"""Kernels that step through Avro records, and copy out the bytes of the wanted fields."""

import numpy as np
from numpy.typing import NDArray

from detectors.compiled import Flags, Ints, kernel

Bytes = NDArray[np.uint8]

# A step is one of these and a number. Those from LONG on begin by reading a varint.
SKIP, BOOLEAN, OPEN, CLOSE, JUMP, CALL, RETURN, LOOP, NEXT, LONG, SIZED, ENUM, UNION = range(13)

FAULTS = (
    "",
    "it ends too soon",
    "bytes are left over",
    "a number, a length or a choice is out of range",
    "it is nested too deeply, or repeats without end",
)
_SHORT, _LEFT_OVER, _OUT_OF_RANGE, _ENDLESS = 1, 2, 3, 4
_MOST_DEPTH, _STEPS_PER_BYTE = 128, 64
_MOST_VARINT_BYTES = 10


@kernel
def locate(steps: Ints, slots: int, data: Bytes, sizes: Ints) -> tuple[Ints, Ints]:
    """Run a plan's steps on each of the records that lie end to end in ``data``.

    Returns
    -------
    spans
        (records, slots, 2): where each slot's bytes begin and end, or -1 if it has none.
    faults
        (records,): a place in :data:`FAULTS`, which is 0 for a sound record.
    """
    spans, faults = np.full((len(sizes), slots, 2), -1), np.zeros(len(sizes), np.int64)
    stack = np.zeros(_MOST_DEPTH + 1, np.int64)  # steps to return to, and items left in blocks
    end = 0
    for row in range(len(sizes)):
        at, end = end, end + sizes[row]
        step, depth, fault = 0, 0, 0
        # Items may take no bytes, so the record's end alone does not bound the work.
        budget = len(steps) + _STEPS_PER_BYTE * (sizes[row] + 16)
        while not fault:
            action, argument = steps[step, 0], steps[step, 1]
            step, budget, number = step + 1, budget - 1, 0
            if action >= LONG or (action == NEXT and stack[depth] == 0):
                number, at, fault = _varint(data, at, end)
                if fault:
                    break
            if action in (SKIP, SIZED):
                size = argument if action == SKIP else number
                fault = _OUT_OF_RANGE if size < 0 else _SHORT * (size > end - at)
                at += size
            elif action in (OPEN, CLOSE):
                spans[row, argument, action - OPEN] = at
            elif action in (ENUM, UNION):
                fault = _OUT_OF_RANGE * (not 0 <= number < argument)
                step += number * (action == UNION)  # a jump to each branch follows
            elif action == JUMP:
                step = argument
            elif action == BOOLEAN:
                fault = _SHORT if at == end else _OUT_OF_RANGE * (data[at] > 1)
                at += 1
            elif action in (CALL, LOOP):
                depth += 1
                stack[depth], step = (step, argument) if action == CALL else (0, step)
            elif action == RETURN:
                if depth == 0:
                    fault = _LEFT_OVER * (at < end)
                    break
                step, depth = stack[depth], depth - 1
            elif action == NEXT:
                if number < 0:  # the block's size in bytes follows
                    _, at, fault = _varint(data, at, end)
                stack[depth] += abs(number) - 1
                if stack[depth] == -1:
                    step, depth = argument, depth - 1
            if budget < 0 or depth == _MOST_DEPTH:
                fault = _ENDLESS
        faults[row] = fault
    return spans, faults


@kernel
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """A zigzag number, the place after it, and any fault."""
    bits = np.uint64(0)
    for n in range(min(end - at, _MOST_VARINT_BYTES)):
        byte = data[at + n]
        bits |= np.uint64(byte & 127) << np.uint64(7 * n)
        if byte < 128:
            number = int(np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1)))
            return number, at + n + 1, _OUT_OF_RANGE * (n == _MOST_VARINT_BYTES - 1 and byte > 1)
    return 0, at, _SHORT if end - at < _MOST_VARINT_BYTES else _OUT_OF_RANGE


@kernel
def gather(data: Bytes, spans: Ints, rows: Ints, unsized: Flags) -> Bytes:
    """The slots of some records as flat Avro records, in which each field is null or a value.

    A slot that is ``unsized`` gets its length in front, and so is read as bytes.
    """
    room = 0
    for row in rows:
        for slot in range(len(unsized)):
            room += spans[row, slot, 1] - spans[row, slot, 0] + 1 + _MOST_VARINT_BYTES
    flat, at = np.empty(room, np.uint8), 0
    for row in rows:
        for slot in range(len(unsized)):
            start, end = spans[row, slot, 0], spans[row, slot, 1]
            flat[at] = 2 * (start >= 0)
            at += 1
            if unsized[slot] and start >= 0:
                zigzag = 2 * (end - start)
                while zigzag > 127:
                    flat[at] = zigzag & 127 | 128
                    at, zigzag = at + 1, zigzag >> 7
                flat[at] = zigzag
                at += 1
            for place in range(start, end):
                flat[at] = data[place]
                at += 1
    return flat[:at]
