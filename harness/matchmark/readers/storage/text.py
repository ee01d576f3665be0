"""Stream a file as UTF-8 blocks of complete lines, so that it need not fit in memory."""

import codecs
from collections.abc import Iterable, Iterator

lazy import chardet

from matchmark.errors import InputError
from matchmark.readers.storage import limits
from matchmark.readers.storage.files import File, get_stored_size, open_decompressed

FIRST_BLOCK_BYTES = 1 << 16
BLOCK_BYTES = 1 << 19
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


class LongLineError(InputError):
    """A line exceeds `MAX_LINE_BYTES`. The caller that counts rows appends the location."""


def read_blocks(file: File) -> Iterator[bytes]:
    with open_decompressed(file) as stream:
        size, total, stored_size = FIRST_BLOCK_BYTES, 0, get_stored_size(file)
        while block := stream.read(size):
            # Two ASCII bytes end a character in all of `ENCODINGS`.
            while not block[-2:].isascii() and len(block) < 2 * size and (more := stream.read(2)):
                block += more
            total += len(block)
            limits.validate_size(str(file), total, stored_size)
            yield block
            size = BLOCK_BYTES


def read_text(file: File) -> bytes:
    return b"".join(align_to_lines(str(file), transcode_to_utf8(str(file), read_blocks(file))))


def transcode_to_utf8(name: str, blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The encoding is detected at the first block that is not plain ASCII."""
    decoder = None
    for block in blocks:
        if decoder is None and block.isascii() and b"\0" not in block:
            yield block
            continue
        if decoder is None:
            detection = chardet.detect(block, max_bytes=len(block), include_encodings=ENCODINGS)
            if detection["encoding"] is None:
                raise InputError(f"{name}: not a table, or not in UTF-8, UTF-16 or Windows-1252")
            decoder = codecs.getincrementaldecoder(detection["encoding"])()
        try:
            yield decoder.decode(block).removeprefix("\ufeff").encode()
        except UnicodeError as error:
            raise InputError(f"{name}: not a table, or mixed encodings ({error})") from None


def align_to_lines(name: str, blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Re-split `blocks` at line ends, and normalize newlines."""
    remainder = b""
    for block in blocks:
        # A trailing "\r" may be the first half of "\r\n".
        if end := block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1:
            yield _normalize_newlines(b"".join([remainder, memoryview(block)[:end]]))
            remainder = b""
        remainder += block[end:]
        if len(remainder) > limits.MAX_LINE_BYTES:
            max_mib = limits.MAX_LINE_BYTES >> 20
            raise LongLineError(f"{name}: a line is longer than the limit of {max_mib} MiB")
    if remainder:
        yield _normalize_newlines(remainder + b"\n")


def _normalize_newlines(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def decode_lines(block: bytes) -> list[str]:
    return block.decode().split("\n")[:-1]


def enumerate_blocks(blocks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each block with the number of its first line."""
    number = 1
    for block in blocks:
        yield number, block
        number += block.count(b"\n")
