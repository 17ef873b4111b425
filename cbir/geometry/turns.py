"""Which way is up in a query, going by the pictures that it matches.

Keypoints with no clear direction are described upright, so only the others match in a turned picture. Those are enough
to show the turn, and the query is then described again to suit it.
"""

import math
from collections.abc import Collection

from cbir.features.orientation import UP
from cbir.geometry.agreement import Agreement

_LEAST_TURN = 15  # degrees; a descriptor bears less
_LEAST_EVIDENCE = 2.0  # less than `verified` needs, as most features had no say
_FEW_FEATURES = 400  # may not show a turn by themselves, and are cheap to describe at every angle


def other_ups(agreements: Collection[Agreement], features: int) -> list[float]:
    """Directions in the query's frame, in degrees, that are worth trying as up. `features` is how many it has."""
    if any(agreement.verified for agreement in agreements):
        agreements = [agreement for agreement in agreements if agreement.evidence >= _LEAST_EVIDENCE]
    elif features <= _FEW_FEATURES:
        return [(UP + turn) % 360 for turn in range(2 * _LEAST_TURN, 360, 2 * _LEAST_TURN)]
    turned = [agreement for agreement in agreements if abs(_up_of(agreement) - UP) >= _LEAST_TURN]
    return [_up_of(max(turned, key=lambda agreement: agreement.evidence))] if turned else []


def _up_of(agreement: Agreement) -> float:
    """The direction that its map takes to the hit's up."""
    return math.degrees(math.atan2(-agreement.affine[0, 0], agreement.affine[0, 1])) % 360
