"""Protobuf's wire format, for the few fields that are too large to copy through a message."""

import functools
from collections.abc import Iterator, Sequence

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise ValueError("a number does not end")


def _varint(value: int) -> bytes:
    digits = []
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*digits, value])


@functools.lru_cache(1024)
def head(number: int, length: int) -> bytes:
    """What comes before the `length` bytes of a field."""
    return _varint(number << 3 | _BYTES) + _varint(length)


def number(field_number: int, value: int) -> bytes:
    """A field with an integer that is not negative."""
    return _varint(field_number << 3 | _VARINT) + _varint(value)


def field(number: int, content: bytes) -> bytes:
    return head(number, len(content)) + content


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's tag, all of its bytes, and those that a field of bytes holds.

    A damaged message raises IndexError or ValueError.
    """
    at = 0
    while at < len(message):
        start = at
        tag, at = _read_varint(message, at)
        kind = tag & 7
        if kind in (_FIXED64, _FIXED32):
            length = 8 if kind == _FIXED64 else 4
        elif kind in (_BYTES, _VARINT):
            number, at = _read_varint(message, at)
            length = number if kind == _BYTES else 0
        else:
            raise ValueError("a field has no known type")
        yield tag, message[start : at + length], message[at : at + length]
        at += length


def find(message: memoryview, path: Sequence[int]) -> Iterator[memoryview]:
    """The bytes of each field that the numbers in `path` lead to."""
    for tag, _, content in _fields(message):
        if tag == path[0] << 3 | _BYTES:
            yield from find(content, path[1:]) if path[1:] else [content]


def split(message: memoryview, number: int) -> tuple[bytes, list[memoryview]]:
    """The message without the fields of bytes with this number, and what they hold."""
    fields, wanted = list(_fields(message)), number << 3 | _BYTES
    rest = b"".join(whole for tag, whole, _ in fields if tag != wanted)
    return rest, [content for tag, _, content in fields if tag == wanted]
