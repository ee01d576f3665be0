"""No member of a tar file is extracted outside its temporary directory."""

import io
import tarfile
import tempfile

import pytest

import matchmark as mm

RATINGS = b"user,item,rating\na,x,1\nb,x,2\na,y,3\n"


@pytest.fixture
def build_tar(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def build_tar(name):
        link, member = tarfile.TarInfo("data"), tarfile.TarInfo(name)
        link.type, link.linkname, member.size = tarfile.SYMTYPE, str(tmp_path), len(RATINGS)
        with tarfile.open(path := tmp_path / "packed.tar", "w") as archive:
            archive.addfile(link)
            archive.addfile(member, io.BytesIO(RATINGS))
        return path

    return build_tar


@pytest.mark.parametrize("name", ["./ratings.csv", "data/ratings.csv", "{}/ratings.csv"])
def test_tar_members_stay_in_temporary_directory(build_tar, tmp_path, name):
    assert sorted(mm.read_dataset(build_tar(name.format(tmp_path))).ratings.values) == [1, 2, 3]
    assert not (tmp_path / "ratings.csv").exists()


def test_tar_member_outside_archive_is_rejected(build_tar, tmp_path):
    with pytest.raises(mm.InputError, match=r"ratings.csv' has a path outside the archive"):
        mm.read_dataset(build_tar("../../ratings.csv"))
    assert not (tmp_path / "ratings.csv").exists()
