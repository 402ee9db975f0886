"""Writing on other systems, and for other accounts."""

import errno
import fcntl
import os
import stat
from pathlib import Path

import pytest

from detectors.cli.main import main
from detectors.files import atomic


def write_folder(target):
    with atomic(target) as folder:
        folder.mkdir()
        (folder / "file").write_text("whole")


def test_a_folder_is_written_under_the_rules_of_windows(tmp_path, monkeypatch):
    real_open, real_replace, synced = os.open, os.replace, []

    def open_file(path, *arguments, **options):
        if Path(path).is_dir():
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *arguments, **options)

    def sync(descriptor):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        synced.append(os.fstat(descriptor).st_ino)

    def replace(source, target):
        if Path(target).is_dir():
            raise PermissionError(errno.EACCES, "Access is denied")
        real_replace(source, target)

    (tmp_path / "empty").mkdir()
    with monkeypatch.context() as patch:
        for name, function in (("open", open_file), ("fsync", sync), ("replace", replace)):
            patch.setattr(os, name, function)
        write_folder(tmp_path / "empty")
    assert (tmp_path / "empty" / "file").read_text() == "whole"
    assert synced == [(tmp_path / "empty" / "file").stat().st_ino]
    with pytest.raises(OSError, match="not empty"):
        write_folder(tmp_path / "empty")


def test_a_disk_that_cannot_sync_is_used_and_one_that_fails_to_is_not(tmp_path, monkeypatch):
    def sync(_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", sync)
    code = errno.EINVAL
    write_folder(tmp_path / "network")
    code = errno.EIO
    with pytest.raises(OSError, match="Input/output"):
        write_folder(tmp_path / "broken")
    assert [path.name for path in tmp_path.iterdir()] == ["network"]


@pytest.mark.parametrize("umask", [0o022, 0o007, 0o077], ids=oct)
def test_exports_and_checkpoints_follow_the_umask(train, tmp_path, umask):
    before = os.umask(umask)
    try:
        run = train("max_steps=1", task="classify", output=tmp_path / "run")
        assert main(["export", str(run), "--form", "transformers", "--output", str(tmp_path / "stock")]) == 0
    finally:
        os.umask(before)
    for folder in (run / "export", run / "checkpoints", tmp_path / "stock"):
        modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in [folder, *folder.rglob("*")]}
        assert modes == {(True, 0o777 & ~umask), (False, 0o666 & ~umask)}, folder
