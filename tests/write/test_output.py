"""Where `save` puts its bytes."""

import os
import stat

import pytest
from support.system import posix_only

import t7fast


@posix_only
@pytest.mark.parametrize("flags", [os.O_APPEND, 0])
def test_a_descriptor_is_written_at_its_position(tmp_path, flags):
    descriptor = os.open(tmp_path / "log", os.O_WRONLY | os.O_CREAT | flags)
    (tmp_path / "link").symlink_to(f"/dev/fd/{descriptor}")
    os.write(descriptor, b"before")
    t7fast.save(f"/dev/fd/{descriptor}", 1)
    t7fast.save(tmp_path / "link", 2)
    os.write(descriptor, b"after")
    os.close(descriptor)
    assert (tmp_path / "log").read_bytes() == b"before" + t7fast.dumps(1) + t7fast.dumps(2) + b"after"


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_owner_group_and_mode_are_kept(tmp_path):
    path = tmp_path / "x.t7"
    path.touch()
    os.chown(path, 1234, 4321)
    path.chmod(0o2750)
    t7fast.save(path, 1)
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (1234, 4321, 0o2750)


def test_hard_links_are_split(tmp_path):
    t7fast.save(tmp_path / "a", 1)
    os.link(tmp_path / "a", tmp_path / "b")
    t7fast.save(tmp_path / "a", 2)
    assert (t7fast.load(tmp_path / "a"), t7fast.load(tmp_path / "b")) == (2, 1)


@pytest.mark.parametrize("ending", ["", "/new/"])
def test_a_folder_is_refused(tmp_path, ending):
    with pytest.raises(IsADirectoryError):
        t7fast.save(f"{tmp_path}{ending}", 1)
    assert os.listdir(tmp_path) == []
