"""The settings of the search for duplicates: thresholds that are set by hand, and weights that are fitted.

The weights are those of one logistic regression for each question, on a few measured quantities. They are in
`model.json`, which `python -m scripts.fit_copies` writes.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DuplicateParameters:
    """Sides are in pixels, differences in grey levels, and overlaps and areas in shares of a picture."""

    # Proposing pairs
    sketch_neighbours: int = 3  # that each image is compared with
    patience: int = 3  # images in a row down an image's ranking that share no geometry with it
    max_failures: int = 6  # comparisons by features that find no copy, for each image
    max_failures_for_views: int = 16  # the same, when bursts or scenes are options too
    query_patience: int = 20  # both limits, in a search for the copies of one query
    max_rivals: int = 12  # a doubtful copy is compared with the best of each linked group, if there are no more

    # Resolution
    first_side: int = 640  # at which every pair is compared
    closer_side: int = 1600  # at which photos of one size are compared again
    print_side: int = 4096  # at which pages of print are compared again
    icon_side: int = 100  # a smaller picture has no sensor noise left
    tiny_side: int = 72  # in a smaller picture, a camera's motion hardly shows

    # Alignment. A mismatch is the typical difference over the typical gradient.
    min_overlap: float = 0.04  # of the picture that shows more
    min_overlap_of_smaller: float = 0.4
    good_mismatch: float = 0.25  # with more, the fit is tried again from a coarser level
    max_mismatch: float = 0.55
    max_coarse_mismatch: float = 0.8  # at that coarser level
    settled_drift: float = 0.02  # with less motion left, the guess was right, however much differs
    max_drift: float = 0.2  # with more, the finer levels are not worth fitting
    max_softness: float = 0.45  # a larger difference in blur is compared at the next coarser level
    max_plain_detail: int = 7  # a picture with no stronger detail is plain, and cannot be aligned

    # Copy, other exposure or other content
    sure_log_odds: float = 2.0
    doubtful_log_odds: float = -3.0  # of being two exposures; above it, neither is redundant
    sticker_log_odds: float = 1.0  # above even odds, as joining two exposures is worse than missing a copy
    log_odds_per_edit: float = 0.7  # against a copy, as enough edits explain any likeness
    recolouring_per_edit: float = 40.0  # a stronger change of colours counts as several edits
    min_print: float = 0.35  # by `printed`, for a picture to count as print
    min_page: float = 0.5  # likewise, for any local difference to be one of content
    min_burst_overlap: float = 0.6
    max_burst_mismatch: float = 0.3
    max_inset: float = 0.5  # a picture that fills less of another may be part of a page or collage
    min_inset_seam: float = 0.8  # it is if its outline is this distinct,
    max_inset_plainness: float = 0.85  # and less than this share of what surrounds it is plain
    max_close_up: float = 0.12  # so small a part, in more detail, may as well be a shot through a longer lens
    doubtful_noise: float = 0.01  # by `independent_noise`, between pictures whose pixels coincide
    exposure_noise: float = 0.02  # likewise; with more they are two exposures
    doubtful_resampled_noise: float = 0.03  # between resized or recoloured pictures

    # Edits
    same_scale: float = 1.04  # a smaller ratio of sizes tells nothing
    max_shift: float = 0.02  # of any entry of the transform, for a picture that was not moved
    min_recolouring: float = 3.0  # the typical change of a pixel
    max_grey_saturation: float = 2.0
    min_softness: float = 0.2  # a difference in blur that is worth naming
    min_banner_plainness: float = 0.6  # marks on so plain a ground may be a caption, though no seam shows
    max_mark_breadth: float = 0.35  # of a side; it cannot be told which picture bears a broader one, such as a veil
    min_added_noise: float = 5.0  # its standard deviation
    min_added_noise_ratio: float = 2.0  # to the other picture's noise
    min_sharpening: float = 1.3  # the gain of the finest detail
    min_sharpening_correlation: float = 0.78  # of that detail with the other picture's
    min_warp_fill: float = 0.005  # the area beyond a warped picture's outline
    min_warp_correlation: float = 0.25  # of the broad shapes before a warp is fitted; unrelated pictures have about 0

    # The choice of the keeper
    min_share_for_detail: float = 0.8  # a copy with more detail that shows this much of a wider one beats it


PARAMETERS = DuplicateParameters()
MODEL_FILE = Path(__file__).with_name("model.json")
WEIGHTS: dict[str, dict[str, float]] = json.loads(MODEL_FILE.read_bytes())


def log_odds(question: str, quantities: Mapping[str, float]) -> float:
    """Return the log of the odds that the answer to one of the model's questions is yes."""
    return sum(weight * (1 if name == "bias" else quantities[name]) for name, weight in WEIGHTS[question].items())
