"""Local features in the layout and conventions of hloc (Sarlin et al. 2019)."""

from typing import NamedTuple

import h5py
import numpy as np

from cbir.engine.exporting.descriptors import Vectors, descriptors_of
from cbir.engine.snapshot import Entry, Snapshot
from cbir.errors import InputError
from cbir.features.table import unpack
from cbir.images.decode import orientation_of
from cbir.ranking.vectors import unit

# By EXIF's orientation: from a step in the upright picture to one in the stored pixels, which are what hloc reads.
_TO_STORED = {
    1: [[1, 0], [0, 1]],
    2: [[-1, 0], [0, 1]],
    3: [[-1, 0], [0, -1]],
    4: [[1, 0], [0, -1]],
    5: [[0, 1], [1, 0]],
    6: [[0, 1], [-1, 0]],
    7: [[0, -1], [-1, 0]],
    8: [[0, -1], [1, 0]],
}


class Group(NamedTuple):
    """The HDF5 group of one image."""

    arrays: dict[str, np.ndarray]
    uncertainty: float  # one pixel of the frame, in the file's pixels


def group_of(snapshot: Snapshot, vectors: Vectors | None, entry: Entry) -> Group:
    """Return an image's features in the coordinates of its stored pixels, with its vector if `vectors` are given."""
    (table, row), frame, descriptor = snapshot.row(entry.position), entry.frame, snapshot.extractor.descriptor
    orientation = orientation_of(entry.in_its_file()) if entry.path else 1
    turn = np.array(_TO_STORED.get(orientation, _TO_STORED[1]))
    linear, size = turn @ frame.to_source()[:2, :2], np.abs(turn @ entry.size)
    keypoints, determinant = unpack(table.keypoints(row), frame), np.linalg.det(linear)
    from_centre = np.column_stack([keypoints["x"] - frame.width / 2, keypoints["y"] - frame.height / 2])
    angles, scale = np.radians(keypoints["angle"]), abs(determinant) ** 0.5
    across, down = linear @ [np.cos(angles), np.sin(angles)]
    descriptors = descriptor.centred(descriptors_of(snapshot, entry, mirrored=bool(determinant < 0)))
    arrays = {
        "keypoints": (from_centre @ linear.T + (size - 1) / 2).astype(np.float32),  # the first pixel's centre is 0
        "descriptors": unit(descriptors).T.astype(np.float16),
        "scales": (keypoints["size"] / 2 * scale).astype(np.float32),
        "oris": np.degrees(np.arctan2(down, across)).astype(np.float32),
        "scores": np.zeros(len(keypoints), np.float16),  # as for hloc's own SIFT
        "image_size": size,
    }
    return Group(arrays | ({"global_descriptor": vectors.normalised(entry)} if vectors else {}), scale)


def write_group(file: h5py.File, name: str, group: Group) -> None:
    if "\0" in name or {"", "."} & set(name.split("/")):
        raise InputError(f"HDF5 cannot name a group {name!r}; give the entry another id")
    try:
        written = file.create_group(name)
    except ValueError as error:
        raise InputError(f"HDF5 cannot name a group {name!r} ({error}); give the entry another id") from error
    for key, array in group.arrays.items():
        written[key] = array
    written["keypoints"].attrs["uncertainty"] = group.uncertainty
