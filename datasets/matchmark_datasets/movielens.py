"""The MovieLens releases that may not be redistributed, downloaded on first use."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

lazy import pooch
lazy from requests import exceptions

import matchmark as mm

BASE_URL = "https://files.grouplens.org/datasets/movielens"
MIRROR_VARIABLE = "MATCHMARK_MOVIELENS_URL"
TIMEOUT_SECONDS = 20


@dataclass
class Release(mm.DataSource):
    """One of GroupLens's archives. Its conditions of use are in the README inside it."""

    checksum: ClassVar[str]

    @property
    def archive(self) -> Path:
        """The path of the cached download."""
        return mm.cache_folder() / "downloads" / f"{self.name}.zip"

    def status(self) -> str:
        return "downloaded" if self.archive.exists() else "to download"

    def fetch(self) -> Path:
        archive = self.archive
        url = f"{(os.environ.get(MIRROR_VARIABLE) or BASE_URL).rstrip('/')}/{archive.name}"
        algorithm, _, expected = self.checksum.partition(":")
        if archive.exists():
            if pooch.file_hash(str(archive), algorithm) == expected:
                return archive
            raise mm.InputError(
                f"{archive} does not have the checksum of {self.name}. Delete it to download it "
                "again, or give its path to --data to read it unverified"
            )
        advice = f"Download it manually, then save it as {archive} or give its path to --data"
        print(f"Downloading {url} (GroupLens's conditions of use apply)", file=sys.stderr)
        pooch.get_logger().setLevel("WARNING")
        try:
            downloader = pooch.HTTPDownloader(sys.stderr.isatty(), 1 << 16, timeout=TIMEOUT_SECONDS)
            pooch.retrieve(url, self.checksum, archive.name, archive.parent, None, downloader)
        except OSError as error:  # the errors of `requests` too
            cause = _describe_error(error)
            raise mm.InputError(f"cannot download {url} {cause} {advice}") from None
        except ValueError:
            message = f"the download of {url} has the wrong checksum, and was deleted. {advice}"
            raise mm.InputError(message) from None
        return archive

    def load(self) -> mm.Dataset:
        # Explicit `columns` suppress the note about inferred columns.
        dataset = mm.read_dataset(self.fetch(), columns=("user", "item", "rating", "time"))
        return replace(dataset, name=self.name)


def _describe_error(error: OSError) -> str:
    """Return the cause of a failed download, with advice where there is any."""
    if isinstance(error, exceptions.SSLError):
        cause: BaseException = error
        while inner := cause.__cause__ or cause.__context__:
            cause = inner
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            return f"(TLS connection failed: {cause})."
        return (
            f"(its certificate is not trusted: {cause}). If a proxy signs your connections, "
            "set REQUESTS_CA_BUNDLE to the file of its certificates."
        )
    if isinstance(error, exceptions.ConnectionError | exceptions.Timeout):
        return f"({type(error).__name__}). Offline?"
    if isinstance(error, exceptions.HTTPError):
        return f"(HTTP {error.response.status_code})."
    return f"({error})."


class Ml100k(Release):
    """MovieLens 100K: genres and demographics."""

    name = "ml-100k"
    checksum = "sha256:50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229"


class Ml1m(Release):
    """MovieLens 1M: genres and demographics."""

    name = "ml-1m"
    checksum = "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20"


class Ml10m(Release):
    """MovieLens 10M: genres and tags."""

    name = "ml-10m"
    checksum = "md5:ce571fd55effeba0271552578f2648bd"


class Ml20m(Release):
    """MovieLens 20M: genres and tags."""

    name = "ml-20m"
    checksum = "sha256:96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3"


class Ml25m(Release):
    """MovieLens 25M: genres and tags."""

    name = "ml-25m"
    checksum = "sha256:8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa"


class Ml32m(Release):
    """MovieLens 32M: genres and tags."""

    name = "ml-32m"
    checksum = "md5:d472be332d4daa821edc399621853b57"


RELEASES: list[type[mm.DataSource]] = [Ml100k, Ml1m, Ml10m, Ml20m, Ml25m, Ml32m]
