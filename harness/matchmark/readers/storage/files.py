"""Open files, compressed files and archive members."""

import bz2
import gzip
import io
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from matchmark.errors import InputError
from matchmark.readers.storage import limits

File = Path | zipfile.Path

ZIP_MAGIC = b"PK\x03\x04"
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_CORRUPTION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)
_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_IGNORED_PREFIXES = (
    *(".", "__macosx", "~$", "readme", "license", "licence", "notice", "checksums"),
    *("_success", "_metadata", "_common_metadata", "_committed", "_started", "_temporary"),
)


class CorruptArchiveError(InputError):
    """A compressed file or an archive that is truncated or fails its checksum."""


def get_stored_size(file: File) -> int:
    """The size of a pipe is 0."""
    if isinstance(file, Path):
        return file.stat().st_size
    return file.root.getinfo(file.at).compress_size


@contextmanager
def translate_read_errors(file: File) -> Iterator[None]:
    try:
        yield
    except (*_CORRUPTION_ERRORS, tarfile.TarError) as error:
        raise CorruptArchiveError(f"{file}: truncated or corrupt archive ({error})") from None
    except FileNotFoundError:
        raise InputError(f"{file}: no such file") from None
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror or error})") from None


@contextmanager
def open_decompressed(file: File) -> Iterator[io.BufferedReader]:
    with translate_read_errors(file), ExitStack() as stack:
        limits.validate_size(str(file), get_stored_size(file), 0)
        stream: Any = stack.enter_context(file.open("rb"))
        for magic, decompress in _OPENERS.items():
            if stream.peek(8).startswith(magic):
                stream = stack.enter_context(decompress(stream))
        yield stream


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return not {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}.isdisjoint(archive.namelist())


def is_npz(archive: zipfile.ZipFile) -> bool:
    return {name[-4:] for name in archive.namelist()} == {".npy"}


def validate_archive(name: str, archive: zipfile.ZipFile, max_bytes: int | None = None) -> None:
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    limits.validate_size(name, size, sum(member.compress_size for member in members), max_bytes)
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{name}: the archive is encrypted; extract it first")
    if any(member.compress_type not in (0, 8, 12, 14) for member in members):
        raise InputError(f"{name}: the archive uses an unsupported compression; extract it first")


def list_data_files(path: Path, stack: ExitStack) -> list[File]:
    """List the data files in a directory or archive, or `path` itself. `stack` keeps them open."""
    with translate_read_errors(path):
        if path.is_dir():
            if (path / "_delta_log").exists():
                raise InputError(f"{path}: a Delta table keeps deleted rows; export it as Parquet")
            files: list[File] = []
            for file in sorted(path.rglob("*")):
                if file.is_file() and _is_data_file(file.relative_to(path).as_posix()):
                    # The Netflix Prize keeps its ratings in an archive inside its directory.
                    is_archive = file.name == "training_set.tar"
                    is_nested = is_archive and not file.with_suffix("").exists()
                    files += list_data_files(file, stack) if is_nested else [file]
            return files
        if path.name.lower().endswith(_TAR_SUFFIXES):
            return list_data_files(_extract_tar(path, stack), stack)
        if path.is_file():
            with path.open("rb") as stream:
                is_zip = stream.read(4) == ZIP_MAGIC
            archive = stack.enter_context(zipfile.ZipFile(path)) if is_zip else None
            if archive and not (is_workbook(archive) or is_npz(archive)):
                validate_archive(str(path), archive)
                names = sorted(name for name in archive.namelist() if not name.endswith("/"))
                root = zipfile.Path(archive)
                return [root / name for name in names if _is_data_file(name)]
        return [path]


def _is_data_file(relative_path: str) -> bool:
    segments = [segment for segment in relative_path.lower().split("/") if segment != "."]
    return not any(segment.startswith(_IGNORED_PREFIXES) for segment in segments)


def _extract_tar(path: Path, stack: ExitStack) -> Path:
    """A tar file has no index, so its members are extracted to a temporary directory."""
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory())) / path.name
    directory.mkdir()
    uncompressed_bytes = 0
    with tarfile.open(path) as archive:
        for member in archive:
            uncompressed_bytes += member.size
            limits.validate_size(str(path), uncompressed_bytes, get_stored_size(path))
            if member.isfile():
                try:
                    archive.extract(member, directory, set_attrs=False)
                except tarfile.FilterError:
                    reason = f"member {member.name!r} has a path outside the archive"
                    raise InputError(f"{path}: {reason}") from None
    return directory
