"""Decoding DEFLATE (RFC 1951) from the middle of a stream, which zlib and ISA-L cannot do.

A match may copy from the 32 KB before the start, which are not known yet. So the output is 16-bit symbols: a byte, or
256 plus a place in that window. ``resolve`` turns them into bytes once the window is known. This is the method of pugz
and rapidgzip.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpubio.align.data.planes import i64, lowest_bit, reversed_bits, u64
from gpubio.align.reading.letters import word_at
from gpubio.runtime.compute.jit import exact_helper, inlined, kernel, lean_kernel

WINDOW = 2**15
INPUT_SPARE = 2**10
"""So many bytes must follow the input's limit. The longest header of a block is shorter."""
OUTPUT_SPARE = 2**9

BIT, PHASE, IS_FINAL, STORED_BYTES = range(4)
"""The entries of a state, which is int64. The lengths of the block's codes follow them."""
AT_HEADER, IN_CODES, IN_STORED, AFTER_STREAM = range(4)
AT_STOP, ENDED, NEEDS_INPUT, NEEDS_ROOM, INVALID = range(5)

_LENGTHS = 4
_DISTANCE_LENGTHS = _LENGTHS + 288
STATE_SIZE = _DISTANCE_LENGTHS + 32
_STORED, _FIXED, _DYNAMIC = range(3)
_END_OF_BLOCK = 256
_LONGEST_CODE = 15
_PRECODE_ORDER = np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15])
_FIXED_LENGTHS = np.repeat([8, 9, 7, 8, 5], [144, 112, 24, 8, 32])
_SHARES = (128 >> (np.arange(2**12)[:, None] >> np.arange(0, 12, 3) & 7) & 127).sum(axis=1).astype(np.uint16)
"""The 128ths of all codes that four lengths of 3 bits take."""

# An entry of a table has, from its lowest bit: 8 bits for the number of bits that it takes, 2 for its number of
# literals, 1 each for a match and for the end, and 4 for the length of its code. Its value or literals come last.
_LITERALS_SHIFT, _CODE_SHIFT, _VALUE_SHIFT = u64(8), u64(12), u64(16)
_LITERALS, _MATCH, _END = u64(3 << 8), u64(1 << 10), u64(1 << 11)
_TABLE_BITS = 11
_DISTANCE_BITS = 10
_PRECODE_BITS = 7


def _match_entries(first: int, extra_bits: list[int]) -> list[int]:
    bases = np.cumsum([first, *(2**bits for bits in extra_bits[:-1])]).tolist()
    return [base << 16 | int(_MATCH) | bits for base, bits in zip(bases, extra_bits, strict=True)]


_LITERAL_ENTRIES = [byte << 16 | 1 << 8 for byte in range(256)]
_LENGTH_ENTRIES = [*_match_entries(3, [max(0, code // 4 - 1) for code in range(28)]), *_match_entries(258, [0])]
_SYMBOL_ENTRIES = np.array([*_LITERAL_ENTRIES, int(_END), *_LENGTH_ENTRIES, 0, 0], np.uint64)
_DISTANCE_ENTRIES = np.array([*_match_entries(1, [max(0, code // 2 - 1) for code in range(30)]), 0, 0], np.uint64)


class Code(NamedTuple):
    """A Huffman code. ``table`` has the entry for each value of the next bits, or 0 if the code is longer."""

    table: np.ndarray
    counts: np.ndarray
    """The number of codes of each length."""
    entries: np.ndarray
    """In the order of their codes."""


def new_symbols(size: int) -> np.ndarray:
    """Return room for ``size`` symbols of output, after the window."""
    symbols = np.empty(WINDOW + size + OUTPUT_SPARE, np.uint16)
    symbols[:WINDOW] = 256 + np.arange(WINDOW)
    return symbols


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, item: Any) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [index]), item.as_pointer())


@intrinsic
def _put_4(_: Any, symbols: Any, to: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word_type = ir.IntType(64)
        builder.store(
            values[2], _pointer(context, builder, signature.args[0], values[0], values[1], word_type), align=1
        )

    return types.void(symbols, types.intp, types.uint64), emit


@intrinsic
def _copy_16(_: Any, symbols: Any, at: Any, to: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        item = ir.VectorType(ir.IntType(16), 16)
        source, target = (_pointer(context, builder, signature.args[0], values[0], own, item) for own in values[1:])
        builder.store(builder.load(source, align=1), target, align=1)

    return types.void(symbols, types.intp, types.intp), emit


@inlined
def _low(word: Any, bits: Any) -> Any:
    return word & (u64(1) << (u64(bits) & u64(63))) - u64(1)


@inlined
def _bits_at(data: np.ndarray, bit: int, count: int) -> int:
    """Return up to 57 bits."""
    return i64(_low(word_at(data, bit >> 3) >> u64(bit & 7), count))


@kernel
def _new_code(bits: int) -> Code:
    return Code(np.empty(1 << bits, np.uint64), np.empty(_LONGEST_CODE + 1, np.uint64), np.empty(288, np.uint64))


@exact_helper
def _unused_share(lengths: np.ndarray) -> int:
    """Return 0 for a complete code, and a negative number if there are more codes than fit."""
    unused = 1 << _LONGEST_CODE
    for length in lengths:
        unused -= (length > 0) << _LONGEST_CODE - length
    return unused


@exact_helper
def _fill(code: Code, lengths: np.ndarray, entries: np.ndarray) -> None:
    for slot in range(len(code.table)):
        code.table[slot] = 0
    done = value = 0
    for length in range(1, _LONGEST_CODE + 1):
        before = done
        for symbol in range(len(lengths)):
            if lengths[symbol] == length:
                entry = entries[symbol] + (u64(length) << _CODE_SHIFT) + u64(length)
                code.entries[done] = entry
                if 1 << length <= len(code.table):
                    for slot in range(i64(reversed_bits(u64(value)) >> u64(64 - length)), len(code.table), 1 << length):
                        code.table[slot] = entry
                done += 1
                value += 1
        code.counts[length] = done - before
        value *= 2


@exact_helper
def _join_literals(table: np.ndarray) -> None:
    """Let an entry give up to three literals. Going down, each finds the single ones that follow it unchanged."""
    for slot in range(len(table) - 1, -1, -1):
        entry = table[slot]
        count = u64(1)
        while entry & _LITERALS and count < 3:
            following = table[u64(slot) >> _low(entry, 8)]
            if not following & _LITERALS or _low(entry, 8) + _low(following, 8) > _TABLE_BITS:
                break
            count += u64(1)
            entry += _low(following, _CODE_SHIFT) + (following >> _VALUE_SHIFT << _VALUE_SHIFT * count)
        table[slot] = entry


@inlined
def _long_entry(counts: np.ndarray, entries: np.ndarray, word: Any) -> Any:
    """Decode bit by bit. Returns 0 if no code fits."""
    rank = done = u64(0)
    for length in range(1, len(counts)):
        rank += rank + (word >> u64(length - 1) & u64(1))
        count = counts[u64(length)]
        if rank < count:
            return entries[done + rank]
        rank -= count
        done += count
    return u64(0)


@exact_helper
def _read_lengths(data: np.ndarray, bit: int, state: np.ndarray, precode: Code) -> int:
    """Read the header of a dynamic block, from after its type. Returns its end, or -1 if it is invalid."""
    symbols = 257 + _bits_at(data, bit, 5)
    total = symbols + 1 + _bits_at(data, bit + 5, 5)
    given = 4 + _bits_at(data, bit + 10, 4)
    lengths = state[_LENGTHS:]
    for rank in range(len(_PRECODE_ORDER)):
        lengths[_PRECODE_ORDER[rank]] = _bits_at(data, bit + 14 + 3 * rank, 3) if rank < given else 0
    bit += 14 + 3 * given
    if symbols > 286 or total - symbols > 30 or _unused_share(lengths[: len(_PRECODE_ORDER)]) < 0:
        return -1
    _fill(precode, lengths[: len(_PRECODE_ORDER)], _SYMBOL_ENTRIES)
    for symbol in range(len(lengths)):
        lengths[symbol] = 0
    done = length = 0
    while done < total:
        entry = i64(precode.table[_bits_at(data, bit, _PRECODE_BITS)])
        kind = entry >> 16
        bit += entry & 255
        extra_bits = 0 if kind < 16 else 2 if kind == 16 else 3 if kind == 17 else 7
        times = _bits_at(data, bit, extra_bits) + (1 if kind < 16 else 11 if kind == 18 else 3)
        bit += extra_bits
        if not entry or done + times > total or (kind == 16 and not done):
            return -1
        length = kind if kind < 16 else length if kind == 16 else 0
        for symbol in range(done, done + times):
            lengths[symbol if symbol < symbols else symbol - symbols + 288] = length
        done += times
    is_valid = lengths[_END_OF_BLOCK] > 0 and min(_unused_share(lengths[:288]), _unused_share(lengths[288:])) >= 0
    return bit if is_valid else -1


@kernel
def find_block(data: np.ndarray, bit: int, stop: int) -> int:
    """Return the first bit before ``stop`` at which a dynamic block seems to start, or -1. It is rarely wrong."""
    state = np.empty(STATE_SIZE, np.int64)
    precode = _new_code(i64(_PRECODE_BITS))
    for first in range(bit, stop, 32):
        word = word_at(data, first >> 3) >> u64(first & 7)
        # The type must be 2, and neither count may be 30 or 31.
        twos = word & word >> u64(1)
        fours = twos & twos >> u64(2)
        candidates = _low(~word >> u64(1) & word >> u64(2) & ~fours >> u64(4) & ~fours >> u64(9), min(32, stop - first))
        while candidates:
            start = first + lowest_bit(candidates)
            candidates &= candidates - u64(1)
            given = _bits_at(data, start + 17, 3 * (4 + _bits_at(data, start + 13, 4)))
            share = 0
            for shift in range(0, 60, 12):
                share += _SHARES[u64(given >> shift & 0xFFF)]
            if share == 128 and _read_lengths(data, start + 3, state, precode) >= 0:
                has_distances = _unused_share(state[_DISTANCE_LENGTHS:]) in (0, 2**14, 2**15)
                if has_distances and not _unused_share(state[_LENGTHS:_DISTANCE_LENGTHS]):
                    return start
    return -1


@inlined
def _value(entry: Any, word: Any) -> int:
    return i64((entry >> _VALUE_SHIFT) + (_low(word, entry) >> (entry >> _CODE_SHIFT & u64(15))))


@exact_helper
def _decode_codes(
    data: np.ndarray, bit: int, limit: int, symbols: np.ndarray, to: int, code: Code, distances: Code
) -> tuple[int, int, int]:
    """Decode to the end of a block. Returns the next bit, the end of the output, and why it stopped."""
    table = code.table
    distance_table = distances.table
    room = len(symbols) - OUTPUT_SPARE
    at = (bit >> 3) + 7
    held = u64(56 - (bit & 7))
    word = word_at(data, bit >> 3) >> u64(bit & 7)
    entry = table[_low(word, _TABLE_BITS)]
    outcome = NEEDS_INPUT
    while at < limit + 16 and to < room:
        word |= word_at(data, at) << held  # 56 bits are enough for a length and a distance
        at += i64((u64(63) - held) >> u64(3))
        held |= u64(56)
        if not entry:
            entry = _long_entry(code.counts, code.entries, word)
        before = word
        word >>= entry & u64(63)
        held -= entry & u64(63)
        if entry & _LITERALS:
            _put_4(symbols, to, entry >> _VALUE_SHIFT)
            to += i64(entry >> _LITERALS_SHIFT & u64(3))
            entry = table[_low(word, _TABLE_BITS)]
            continue
        if not entry & _MATCH:
            outcome = ENDED if entry & _END else INVALID
            break
        length = _value(entry, before)
        entry = distance_table[_low(word, _DISTANCE_BITS)]
        if not entry & _MATCH:
            entry = _long_entry(distances.counts, distances.entries, word)
            if not entry & _MATCH:
                outcome = INVALID
                break
        distance = _value(entry, word)
        word >>= entry & u64(63)
        held -= entry & u64(63)
        entry = table[_low(word, _TABLE_BITS)]  # a refill leaves 64 true bits in the word, so 16 are still there
        end = to + length
        if distance >= min(length, 16):
            _copy_16(symbols, to - distance, to)
            while to + 16 < end:
                to += 16
                _copy_16(symbols, to - distance, to)
        elif distance == 1:
            four = u64(symbols[u64(to - 1)]) * u64(0x0001000100010001)
            while to < end:
                for offset in range(0, 16, 4):
                    _put_4(symbols, to + offset, four)
                to += 16
        else:
            while to < end:
                _copy_16(symbols, to - distance, to)
                to += distance
                distance <<= distance <= 8  # the pattern is there twice now
        to = end
    return 8 * at - i64(held), to, NEEDS_ROOM if outcome == NEEDS_INPUT and to >= room else outcome


@kernel
def decode(data: np.ndarray, limit: int, stop: int, state: np.ndarray, symbols: np.ndarray, to: int) -> tuple[int, int]:
    """Go on from ``state``, up to the first dynamic block at or after bit ``stop``, or the end of the stream.

    It also stops soon after byte ``limit``, or when ``symbols`` is full. Returns the end of the output, and the cause.
    """
    code = _new_code(i64(_TABLE_BITS))
    distances = _new_code(i64(_DISTANCE_BITS))
    precode = _new_code(i64(_PRECODE_BITS))
    while True:
        bit = state[BIT]
        if state[PHASE] == AFTER_STREAM:
            return to, ENDED
        if bit >> 3 >= limit:
            return to, NEEDS_INPUT
        if to >= len(symbols) - OUTPUT_SPARE:
            return to, NEEDS_ROOM
        if state[PHASE] == AT_HEADER:
            if bit >= stop and _bits_at(data, bit + 1, 2) == _DYNAMIC:
                return to, AT_STOP
            if not _read_header(data, state, precode):
                return to, INVALID
            continue
        if state[PHASE] == IN_STORED:
            size = min(state[STORED_BYTES], limit - (bit >> 3), len(symbols) - OUTPUT_SPARE - to)
            for offset in range(size):
                symbols[u64(to + offset)] = data[u64((bit >> 3) + offset)]
            to += size
            state[BIT] += 8 * size
            state[STORED_BYTES] -= size
            has_ended = state[STORED_BYTES] == 0
        else:
            _fill(code, state[_LENGTHS:_DISTANCE_LENGTHS], _SYMBOL_ENTRIES)
            _join_literals(code.table)
            _fill(distances, state[_DISTANCE_LENGTHS:], _DISTANCE_ENTRIES)
            state[BIT], to, outcome = _decode_codes(data, bit, limit, symbols, to, code, distances)
            if outcome == INVALID:
                return to, INVALID
            has_ended = outcome == ENDED
        if has_ended:
            state[PHASE] = AFTER_STREAM if state[IS_FINAL] else AT_HEADER


@exact_helper
def _read_header(data: np.ndarray, state: np.ndarray, precode: Code) -> bool:
    """Returns whether it is valid."""
    state[IS_FINAL] = _bits_at(data, state[BIT], 1)
    kind = _bits_at(data, state[BIT] + 1, 2)
    bit = state[BIT] + 3
    state[PHASE] = IN_STORED if kind == _STORED else IN_CODES
    if kind == _STORED:
        state[BIT] = bit + (-bit & 7) + 32
        state[STORED_BYTES] = _bits_at(data, state[BIT] - 32, 16)
        return state[STORED_BYTES] ^ _bits_at(data, state[BIT] - 16, 16) == 0xFFFF
    if kind == _FIXED:
        for symbol in range(len(_FIXED_LENGTHS)):
            state[_LENGTHS + symbol] = _FIXED_LENGTHS[symbol]
        state[BIT] = bit
        return True
    end = _read_lengths(data, bit, state, precode) if kind == _DYNAMIC else -1
    state[BIT] = max(bit, end)
    return end >= 0


@lean_kernel
def resolve(symbols: np.ndarray, meanings: np.ndarray, out: np.ndarray) -> None:
    """``meanings`` holds the 256 bytes, and then the window."""
    for at in range(len(symbols)):
        out[u64(at)] = meanings[symbols[u64(at)]]
