"""Lossless JPEG (ITU T.81, annex H) with predictor 1, the only one that darktable decodes.

Coding a whole tile at once in numpy takes a quarter of the time of libjpeg-turbo's two passes.
"""

import heapq
import struct

import numpy as np

_DIFFERENCES = np.arange(65536).astype(np.int16).astype(np.int64)  # in the order of their unsigned values
# A difference is sent as the code of its category, its length in bits, and then those bits.
_CATEGORY = np.frexp(np.abs(_DIFFERENCES))[1].astype(np.uint8)
_BIT_COUNTS = [*range(16), 0]  # -32768 is alone in its category
_RUN_STARTS = np.flatnonzero(np.diff(_CATEGORY, prepend=255))
_RUN_CATEGORIES, _RUN_LENGTHS = _CATEGORY[_RUN_STARTS], np.diff(_RUN_STARTS, append=65536)
# An entry of a tile's table holds the bits at its top and their number in its lowest byte.
_COUNT = np.take(_BIT_COUNTS, _CATEGORY)
_BITS = ((_DIFFERENCES - (_DIFFERENCES < 0)) & ((1 << _COUNT) - 1)).astype(np.uint64) << np.uint64(8)


def _compute_code_lengths(counts: list[int]) -> list[int]:
    """Huffman coding. `min_count` gives unseen categories a code, and keeps every code under JPEG's 16 bits."""
    min_count = sum(counts) // 1000 + 1
    lengths = [0] * (len(counts) + 1)  # a spare symbol takes the code of all ones, which JPEG forbids
    heap = [(min_count - 1, [len(counts)]), *((max(count, min_count), [symbol]) for symbol, count in enumerate(counts))]
    heapq.heapify(heap)
    while len(heap) > 1:
        (first_count, first), (second_count, second) = heapq.heappop(heap), heapq.heappop(heap)
        for symbol in first + second:
            lengths[symbol] += 1
        heapq.heappush(heap, (first_count + second_count, first + second))
    return lengths[:-1]


def _build_code_table(differences: np.ndarray) -> tuple[np.ndarray, bytes]:
    """Return each difference's code and bit count, and the body of the DHT segment that defines them."""
    lengths = _compute_code_lengths(np.bincount(_CATEGORY.take(differences[::31]), minlength=17).tolist())
    symbols = sorted(range(17), key=lengths.__getitem__)
    prefixes, code = [0] * 17, 0  # `code` is aligned to the left of 16 bits
    for symbol in symbols:
        count = _BIT_COUNTS[symbol]
        prefixes[symbol] = (code >> (16 - lengths[symbol])) << count << 8 | lengths[symbol] + count
        code += 1 << (16 - lengths[symbol])
    table = np.repeat(np.array(prefixes, np.uint64)[_RUN_CATEGORIES], _RUN_LENGTHS)
    table |= _BITS
    return table, bytes([0, *(lengths.count(length) for length in range(1, 17)), *symbols])


def _pack_codes(entries: np.ndarray) -> bytes:
    """Concatenate codes into a byte-stuffed stream. `entries` is (4, n): each column holds four consecutive codes."""
    counts = entries.astype(np.uint8)
    entries >>= 8
    pairs, pair_counts = entries[0::2] << counts[1::2] | entries[1::2], counts[0::2] + counts[1::2]
    bits, counts = pairs[0] << pair_counts[1] | pairs[1], pair_counts[0] + pair_counts[1]
    if len(wide := np.flatnonzero(counts > 64)):  # these few stay two pairs
        bits[wide], counts[wide] = pairs[1, wide], pair_counts[1, wide]
        bits, counts = np.insert(bits, wide, pairs[0, wide]), np.insert(counts, wide, pair_counts[0, wide])
    # Each code ends in one 64-bit word and may start in the word before it. Codes do not overlap, so they add up.
    ends = np.cumsum(counts, dtype=np.uint64)
    free = -ends & 63
    word = (ends - 1) >> 6
    last = np.append(np.flatnonzero(word[1:] != word[:-1]), len(word) - 1)
    words = np.diff(np.cumsum(bits << free)[last], prepend=np.uint64(0))
    first = last[:-1] + 1
    words[:-1] += bits[first] >> 1 >> (63 - free[first])
    words[-1] += (1 << int(free[-1])) - 1  # the last byte is filled with ones
    return words.astype(">u8").tobytes()[: (int(ends[-1]) + 7) // 8].replace(b"\xff", b"\xff\0")


def _encode_segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def encode_tile(tile: np.ndarray, components: int) -> bytes:
    """`tile` is uint16 (rows, samples in a row), with interleaved `components` and a size that 4 divides."""
    differences = np.empty(tile.shape, np.uint16)
    np.subtract(tile[:, components:], tile[:, :-components], out=differences[:, components:])
    differences[:, :components] = np.diff(tile[:, :components], axis=0, prepend=np.uint16(32768))
    table, huffman = _build_code_table(differences.ravel())
    indices = range(components)
    size = struct.pack(">BHHB", 16, len(tile), tile.shape[1] // components, components)
    header = _encode_segment(0xC3, size + b"".join(bytes([index, 0x11, 0]) for index in indices))
    header += _encode_segment(0xC4, huffman)
    header += _encode_segment(0xDA, bytes([components, *(byte for index in indices for byte in (index, 0)), 1, 0, 0]))
    scan = _pack_codes(table.take(np.ascontiguousarray(differences.reshape(-1, 4).T, np.intp), mode="wrap"))
    return b"".join((b"\xff\xd8", header, scan, b"\xff\xd9"))
