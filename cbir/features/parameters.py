"""The tunables of feature extraction."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ExtractionParameters:
    """How a picture is resized, and which of its keypoints are kept.

    An index records the user's `BuildOptions` but not these, so changing one calls for a rebuild. A descriptor's own
    geometry is in its class, as it defines the stored bytes. Lengths are in pixels of the resized picture.
    """

    # Resizing. The zoom of a picture is the multiple of `max_side` that it gets.
    # Small pictures have too few keypoints. Each pair enlarges one towards a long side, by at most a factor.
    enlargements: tuple[tuple[int, int], ...] = ((640, 2), (320, 4))
    max_panorama_side: int = 5120  # a panorama keeps half of `max_side` on its short side, up to this length
    max_reduction: float = 10  # a very large photo is zoomed rather than reduced more than this
    min_zoom: float = 1.25  # a smaller gain is not worth testing a picture for print
    max_zoom: float = 2.0  # for a printed page or a very large photo
    keypoints_at_max_zoom: float = 3.0  # as a multiple of the usual number

    # Telling a printed page from a photo.
    print_tile: int = 32  # the side of the tiles in which fine and coarse contrast are compared
    print_noise: float = 2.0  # grey levels, added to the coarse contrast so that flat tiles do not count as fine
    print_background_range: int = 40  # grey levels that count as one plain background
    print_threshold: float = 1.15  # 98 in 100 photos score below it, and 99 in 100 pages above

    # Detection, by the blob and saddle detectors.
    first_blur: float = 1.0  # the Gaussian's deviation in the first level of the pyramid
    min_contrast: float = 0.012  # of the scale-normalised Laplacian, where white is 1
    max_edge_ratio: float = 10.0  # of the principal curvatures; a longer peak lies along an edge (Lowe 2004)
    max_peak_offset: float = 1.0  # in samples; a peak whose quadratic fit lies further off is dropped

    # Selection of the keypoints that fit the budget.
    size_power: float = 0.6  # the default detector ranks keypoints by response * size ** this
    grid_cell: int = 32  # the side of the cells over which keypoints are spread
    keypoints_per_cell: int = 3  # the strongest of each cell are chosen first; multiplied by the zoom
    max_grid_share: float = 0.8  # of the budget, that is filled cell by cell

    # Orientation. Lengths are in units of a keypoint's scale.
    orientation_radius: float = 4.0  # of the patch whose gradients vote
    orientation_window: float = 1.5  # the deviation of the Gaussian that weights them
    min_orientation_clarity: float = 0.6  # 1 - second peak / first; below it, the default detector leaves it upright

    # Affine adaptation, with `--affine`.
    affine_iterations: int = 8
    affine_tolerance: float = 0.025  # an ellipse has converged when a step changes its stretch and shear by less
    max_axis_ratio: float = 6.0  # a longer ellipse lies along an edge, and is dropped

    # Object queries.
    object_view_sides: tuple[int, ...] = (56, 112, 224)  # the query is also described at these long sides
    object_view_keypoints: int = 600  # at most, in each of those views
    graphic_tones: int = 3  # a picture is a graphic, such as a logo, if this many of 16 bands of grey...
    min_graphic_share: float = 0.8  # ...hold this share of its pixels


EXTRACTION = ExtractionParameters()
