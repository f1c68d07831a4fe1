import os
from pathlib import Path

import pytest
from support.disks import file_size_limit

from bodyforest_protocol import InputError
from bodyforest_protocol.atomic import atomic_folder, atomic_path


@pytest.mark.parametrize("is_folder", [False, True])
def test_content_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch, is_folder):
    target, synced = tmp_path / "new", {}
    monkeypatch.setattr(os, "fsync", lambda file: synced.setdefault(os.fstat(file).st_ino, target.exists()))
    inner = "a" if is_folder else ""
    with (atomic_folder if is_folder else atomic_path)(target) as partial:
        Path(partial, inner).write_text("new")
    assert synced[Path(target, inner).stat().st_ino] is False
    assert os.name == "nt" or synced[tmp_path.stat().st_ino] is True


def test_a_read_only_file_is_not_replaced(tmp_path):
    (path := tmp_path / "a").touch(0o444)
    with pytest.raises(InputError, match="a is read-only"), atomic_path(path):
        pytest.fail("the block ran")


def test_a_failed_write_names_the_file(tmp_path):
    with (
        pytest.raises(OSError, match="too large") as caught,
        file_size_limit(9),
        atomic_path(tmp_path / "a") as partial,
    ):
        partial.write_bytes(bytes(10))
    assert (caught.value.filename, list(tmp_path.iterdir())) == (str(tmp_path / "a"), [])
