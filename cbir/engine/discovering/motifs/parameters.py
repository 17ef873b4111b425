"""The tunables of motif discovery."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MotifParameters:
    # Seeds
    other_images: int = 2  # that must show a seed beside its own, unless motifs in only two images are wanted
    window: int = 112  # the side of a seed in a photo, in pixels of the frame
    min_features: int = 12  # in a window, not counting those that repeat in its image
    min_figure_features: int = 30  # a figure with fewer is a blot or a pen stroke
    max_repeats: float = 1.5  # a feature with more like it in its image repeats. One more may be the same mark again
    windows_verified: int = 4  # of each image, the best by their ranking scores
    seed_depth: int = 8  # images that are verified against each of them
    seed_patience: int = 2  # failures in a row that end this early

    # Growing a window to the whole motif
    rounds: int = 5
    margin: float = 0.5  # by which a patch may grow in a round, as a share of its longer side
    settled: float = 0.85  # growing stops when this share of the area stays the same
    voters: int = 24  # images that vote on the motif's extent
    voter_patience: int = 8
    majority: float = 0.35  # a part belongs to the motif with this share of the best part's votes
    grid: int = 64  # cells along the longer side, in which votes are counted
    vote_reach: float = 0.7  # of what a descriptor sees, so that a gap parts a mark from the text beside it

    # Finding all its occurrences
    patience: int = 24
    min_spread: float = 0.3  # the share of a patch that the box around an occurrence's inliers must cover
    further_queries: int = 3  # occurrences that are searched with in turn, as one print may be too worn

    # Telling a motif from type, rules and page edges
    min_agreement: float = 0.25  # on pages, the mean intersection over union of its occurrences with their figures
    clear_agreement: float = 0.8  # with this much,
    clear_support: float = 15  # and so many effective inliers in its median occurrence, it needs no further test
    same_feature_distance: int = 34  # in bits
    max_repeated: float = 0.5  # the share of its features that may repeat in its own image
    min_distinctive: float = 0.4  # the share of the features like its own that must lie in its own images
    full_thickness: int = 14  # in keypoint sizes; a thinner motif needs a larger share, and a line of type has about 6

    # Listing each motif once. Overlaps are shares of the smaller patch.
    touching_overlap: float = 0.3
    same_overlap: float = 0.5
    max_touching: float = 0.5  # if more of its occurrences touch a more frequent motif, it is a piece of that one
    max_area: float = 0.6  # a motif that fills more of its pictures is just a copy of them


MOTIFS = MotifParameters()
