"""Line-oriented formats: plain lines, and the Netflix Prize's sections."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from matchmark._util.arrow import to_arrow_strings
from matchmark.readers.formats.delimited import Dialect, parse_chunks
from matchmark.readers.formats.sheet import HEAD_ROWS, Chunk, Sheet, SheetRow, drop_blank_rows
from matchmark.readers.storage.text import decode_lines, enumerate_blocks

SECTION_HEADER = re.compile(rb"\n(\d+):(?=\n)")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def open_plain_lines(name: str, first_block: bytes, rest: Iterator[bytes]) -> Sheet:
    """Open one column with a cell per line. A spreadsheet's quotes around a line are removed."""

    def unquote_line(line: str) -> str:
        quoted = line.startswith('"') and _QUOTED.fullmatch(line)
        return quoted[1].replace('""', '"') if quoted else line

    def read_chunks(first_row: int, _: Sequence[int]) -> Iterator[Chunk]:
        for number, block in enumerate_blocks(chain([first_block], rest)):
            lines = decode_lines(block)
            skip = max(first_row - number, 0)
            texts = to_arrow_strings([unquote_line(line) for line in lines[skip:]])
            yield Chunk(name, range(number + skip, number + len(lines)), [texts])

    lines = ((n, line) for n, line in enumerate(decode_lines(first_block), 1) if line)
    head = [SheetRow(number, [unquote_line(line)]) for number, line in islice(lines, HEAD_ROWS)]
    return Sheet(name, 1, drop_blank_rows(head), read_chunks)


def open_sections(name: str, blocks: Iterable[bytes]) -> Sheet:
    """Open a file in which a line `movie:` precedes that movie's `user,rating,date` lines."""
    header = ["movie", "user", "rating", "date"]
    dialect = Dialect(",", len(header))

    def read_chunks(_: int, columns: Sequence[int]) -> Iterator[Chunk]:
        return parse_chunks(name, dialect, _prepend_sections(blocks), 1, columns)

    return Sheet(name, len(header), [], read_chunks, header)


def _prepend_sections(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Prefix each line with its section. Section headers become blank, to keep row numbers."""
    prefix = b"\n,"
    for block in blocks:
        leading, *sections = SECTION_HEADER.split(b"\n" + block)
        bodies = [leading, *sections[1::2]]
        bodies[-1] = bodies[-1][:-1]
        prefixes = [prefix, *(b"\n%s," % section for section in sections[::2])]
        prefix = prefixes[-1]
        segments = []
        for line_prefix, body in zip(prefixes, bodies, strict=True):
            prefixed = body.replace(b"\n", line_prefix)
            if b"\n\n" in body or body.endswith(b"\n"):
                prefixed = re.sub(re.escape(line_prefix) + rb"(?=\n|\Z)", b"\n", prefixed)
            segments.append(prefixed)
        yield b"\n".join(segments)[1:] + b"\n"
