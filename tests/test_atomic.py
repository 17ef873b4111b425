import pytest

from cbir.atomic import atomic_write


def test_overlapping_writers_each_write_a_whole_file(tmp_path):
    with atomic_write(file := tmp_path / "file") as first:
        first.write_text("first")
        with atomic_write(file) as second:
            second.write_text("second")
        assert file.read_text() == "second"
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "first")


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (file := tmp_path / "file").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_write(file) as temporary:
        temporary.write_text(str(temporary.write_text("half") / 0))
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "old")
