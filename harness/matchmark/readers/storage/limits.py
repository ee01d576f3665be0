"""Size limits on input."""

from matchmark.errors import InputError

MAX_ROWS = 1_000_000_000
MAX_LINE_BYTES = 16 << 20
MAX_UNCOMPRESSED_BYTES = 64 << 30
MAX_WORKBOOK_BYTES = 2 << 30
# Real tables compress 3 to 30 times. Small files are harmless at any ratio.
MAX_COMPRESSION_RATIO = 250
MIN_RATIO_CHECK_BYTES = 256 << 20


def validate_row_count(name: str, n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise InputError(f"{name}: more than the limit of {MAX_ROWS:,} rows")


def validate_size(name: str, size: int, compressed_size: int, max_bytes: int | None = None) -> None:
    """Reject an uncompressed `size` above `max_bytes`, or an excessive compression ratio."""
    max_bytes = max_bytes or MAX_UNCOMPRESSED_BYTES
    if size > max_bytes:
        raise InputError(f"{name}: exceeds the limit of {max_bytes / 2**30:g} GiB uncompressed")
    max_size = max(MIN_RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * compressed_size)
    if compressed_size and size > max_size:
        reason = f"compression ratio exceeds the limit of {MAX_COMPRESSION_RATIO}"
        raise InputError(f"{name}: {reason}; if the file is a table, decompress it first")
