"""How the PCA of `pca-sift` and `gloh` was made, from photos that come with scikit-image. Indexes depend on it."""

import sys

import numpy as np
from skimage import data
from sklearn.decomposition import PCA

from cbir.features import Extractor
from cbir.features.descriptors.projected import Gloh, PcaSift
from cbir.features.pyramid import Pyramid
from cbir.images import load
from cbir.options import BuildOptions

if __name__ == "__main__":
    greys = [
        load(getattr(data, name)()).pixels
        for name in ("astronaut", "camera", "chelsea", "coffee", "rocket", "brick", "grass")
    ]
    found, projections = (
        [
            (pyramid, Extractor(BuildOptions(detector="dog")).keypoints(pyramid, 1500))
            for pyramid in map(Pyramid, greys)
        ],
        {},
    )
    for descriptor in (PcaSift(), Gloh()):
        patches = np.concatenate([descriptor.patches(pyramid, keypoints) for pyramid, keypoints in found])
        pca = PCA(descriptor.dimension, random_state=0).fit(
            descriptor.unreduced(np.concatenate([patches, patches[:, ::-1]]))
        )
        projections[type(descriptor).__name__] = np.vstack([pca.mean_, pca.components_]).astype(np.float16)
    np.savez_compressed(sys.argv[1], **projections)  # type: ignore[arg-type]
