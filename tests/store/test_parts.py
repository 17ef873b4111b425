import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import cbir
from cbir.store.parts import Pieces, read_part, write_part

ANY_ARRAY = arrays(st.sampled_from(["u1", "i2", "u4", "i8", "u8", "f4"]), array_shapes(min_side=0, max_side=30))


@given(st.dictionaries(st.text("abcdef", min_size=1), ANY_ARRAY, min_size=1, max_size=12))
def test_any_hdf5_reader_and_our_mapping_get_back_what_was_written(tmp_path_factory, written):
    folder = tmp_path_factory.mktemp("parts")
    part = write_part(folder, "test", written, "a-model")
    with h5py.File(folder / part.name) as file:
        assert file.attrs["model"] == b"a-model"
        for name, mapped in read_part(folder, part).items():
            np.testing.assert_array_equal(file[name][...], written[name], strict=True)
            np.testing.assert_array_equal(mapped, written[name], strict=True)
            assert mapped.flags.aligned
        assert set(file) == set(written)


def test_pieces_are_joined_and_a_missing_file_is_named(tmp_path):
    whole = np.arange(60).reshape(20, 3)
    part = write_part(tmp_path, "test", {"rows": Pieces([whole[:7], whole[:0], whole[7:]])})
    assert np.array_equal(read_part(tmp_path, part)["rows"], whole)
    (tmp_path / part.name).unlink()
    with pytest.raises(cbir.IndexDamagedError, match=f"{part.name} is missing"):
        read_part(tmp_path, part)
