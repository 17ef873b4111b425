"""Lucas-Kanade registration: the affine map between two grey pictures, and what it leaves unexplained.

It is Lucas and Kanade's method with the gradients of both pictures' mean. Each small cell has a brightness and a
contrast of its own, so that a recoloured copy fits, and counts for less the worse it fits, so that a caption does not.
"""

import math

import numpy as np

from cbir.kernels import kernel

_CELL = 7  # pixels
_MAX_PIXELS = 12_000  # in a larger picture, only some rows of cells are read
_MISFIT = 0.7  # a mismatch that further steps will not cure
_REGIONS = 5  # along each side, in which drift is measured
_ACROSS, _DOWN, _BLUR, _CHANGE, _TONE, _ONE = range(6)  # the terms of a cell's sums of products
_UNKNOWNS = 7  # the affine map, and a difference in blur


@kernel
def refine_warp(own: np.ndarray, other: np.ndarray, warp: np.ndarray, steps: int, enough: float) -> tuple[float, ...]:
    """Improve `warp`, from the pixels of `own` to those of `other`, until a step is shorter than `enough` pixels.

    Returns the mismatch, which is the typical difference over the typical gradient; the drift, in pixels; how much
    softer `other` is, as half the variance of a Gaussian; by what share a fit without any tilt would be worse; and the
    share of the cells with detail that do not fit at all.
    """
    height, width = own.shape
    rows, columns = max(1, round((height - 2) / _CELL)), max(1, round((width - 2) / _CELL))
    taken = min(rows, max(2 * _REGIONS, _MAX_PIXELS // (_CELL * width)))
    cells, places, weights = (
        np.zeros((taken * columns, 4, 4)),
        np.zeros((taken * columns, 2)),
        np.zeros(taken * columns),
    )
    bands, seen, inside = np.empty((taken, 2), np.int64), np.empty_like(own), np.empty(own.shape, np.bool_)
    for band in range(taken):
        row = (2 * band + 1) * rows // (2 * taken)
        bands[band, 0], bands[band, 1] = 1 + row * (height - 2) // rows, 1 + (row + 1) * (height - 2) // rows
    fit, still, count, mismatch, before = np.zeros(_UNKNOWNS), np.zeros(_UNKNOWNS), 0, 0.0, warp.copy()
    for step in range(steps):
        _sample(own, other, warp, bands, seen, inside)
        count = _sum_cells(own, seen, inside, bands, columns, cells, places)
        if not count:
            return 9.0, 9.0, 0.0, 0.0, 1.0
        fit[:], before = 0, warp.copy()
        for _ in range(2):
            for at in range(count):
                weights[at] = 1 / (
                    _squared_error(cells, places, at, fit) + 0.003 * (cells[at, 0, 0] + cells[at, 1, 1]) + 0.1
                )
            _refit(cells[:count], places, weights, fit, 0.0)
        mismatch, still[6] = _mismatch(cells[:count], places, fit), fit[6]
        unmoved = _mismatch(cells[:count], places, still)
        if not mismatch < 1.2 * unmoved:  # a bold caption has drawn the fit away from what most cells show
            mismatch, fit = unmoved, still
            break
        for row in range(2):  # a point that `own` shows at p, `seen` shows at p - motion(p)
            a, b = warp[row, 0], warp[row, 1]
            warp[row, 0] -= (a * fit[0] + b * fit[3]) / width
            warp[row, 1] -= (a * fit[1] + b * fit[4]) / height
            warp[row, 2] -= a * (fit[2] - (fit[0] + fit[1]) / 2) + b * (fit[5] - (fit[3] + fit[4]) / 2)
        across, down = (abs(fit[0]) + abs(fit[1])) / 2 + abs(fit[2]), (abs(fit[3]) + abs(fit[4])) / 2 + abs(fit[5])
        if max(across, down) < enough or (step > 1 and mismatch > _MISFIT):
            break
    square, upright, worse = fit.copy(), int(abs(before[0, 0]) > abs(before[0, 1])), 0.0
    square[1] = height * before[1 - upright, 1] / before[1 - upright, 0]
    square[3] = width * before[upright, 0] / before[upright, 1]
    _refit(cells[:count], places, weights, square, 1e8)
    for at in range(count):
        worse += (
            weights[at] * (_squared_error(cells, places, at, square) - _squared_error(cells, places, at, fit)) / count
        )
    return mismatch, _drift(cells[:count], places, weights, fit), fit[6], worse, _discord(cells[:count], places, fit)


@kernel
def _sample(
    own: np.ndarray, other: np.ndarray, warp: np.ndarray, bands: np.ndarray, seen: np.ndarray, inside: np.ndarray
) -> None:
    """Resample `other` on the grid of `own` and with its contrast, in these bands of rows and one more to each side."""
    right, bottom, one = other.shape[1] - 1.001, other.shape[0] - 1.001, np.uint32(1)
    ours, theirs, rows = 1e-6, 1e-6, np.zeros(len(own), np.bool_)
    for band in range(len(bands)):
        rows[bands[band, 0] - 1 : bands[band, 1] + 1] = True
    for y in range(len(own)):
        first_u, first_v, du, dv = warp[0, 1] * y + warp[0, 2], warp[1, 1] * y + warp[1, 2], warp[0, 0], warp[1, 0]
        for x in range(own.shape[1] * rows[y]):
            u, v = first_u + du * x, first_v + dv * x
            inside[y, x] = (u > 0.7) & (u < right - 0.7) & (v > 0.7) & (v < bottom - 0.7)
            u, v = min(u, right) if u > 0 else 0.0, min(v, bottom) if v > 0 else 0.0
            left, top = np.uint32(u), np.uint32(v)
            across, down = np.float32(u - left), np.float32(v - top)
            a, b, c, d = other[top, left], other[top, left + one], other[top + one, left], other[top + one, left + one]
            upper = a + across * (b - a)
            seen[y, x] = upper + down * (c + across * (d - c) - upper)
    for band in range(len(bands)):
        for y in range(bands[band, 0], bands[band, 1] - 3, 2):
            for x in range(0, own.shape[1] - 4, 2):
                if inside[y, x] and inside[y + 4, x + 4]:
                    ours += abs(own[y, x] - own[y + 4, x + 4])
                    theirs += abs(seen[y, x] - seen[y + 4, x + 4])
    gain = np.float32(ours / theirs)
    for y in range(len(own)):
        for x in range(own.shape[1] * rows[y]):
            seen[y, x] *= gain


@kernel
def _sum_cells(
    own: np.ndarray,
    seen: np.ndarray,
    inside: np.ndarray,
    bands: np.ndarray,
    columns: int,
    cells: np.ndarray,
    places: np.ndarray,
) -> int:
    """Store, for each covered cell, the mean products of the first four terms, less what its tone explains."""
    height, width = own.shape
    terms, lines, sums = np.zeros((6, width), np.float32), np.zeros((6, 6, width), np.float32), np.zeros((6, 6))
    both, count, quarter = np.empty_like(own), 0, np.float32(0.25)
    for band in range(len(bands)):
        top, bottom = bands[band, 0], bands[band, 1]
        for y in range(top - 1, bottom + 1):
            for x in range(width):
                both[y, x] = own[y, x] + seen[y, x]
        lines[:] = 0
        for y in range(top, bottom):
            above, here, below = both[y - 1], both[y], both[y + 1]
            for x in range(width - 2):
                used = np.float32(inside[y, x + 1])
                around = here[x] + here[x + 2] + above[x + 1] + below[x + 1]
                terms[_ACROSS, x] = used * quarter * (here[x + 2] - here[x])
                terms[_DOWN, x] = used * quarter * (below[x + 1] - above[x + 1])
                terms[_BLUR, x] = used * np.float32(2) * (quarter * around - here[x + 1])
                terms[_CHANGE, x] = used * (seen[y, x + 1] - own[y, x + 1])
                terms[_TONE, x], terms[_ONE, x] = used * (here[x + 1] - np.float32(255)), used
            for i in range(6):
                for j in range(i + 1):
                    for x in range(width):
                        lines[i, j, x] += terms[i, x] * terms[j, x]
        for column in range(columns):
            left, right = column * (width - 2) // columns, (column + 1) * (width - 2) // columns
            for i in range(6):
                for j in range(i + 1):
                    total = 0.0
                    for x in range(left, right):
                        total += lines[i, j, np.uint32(x)]
                    sums[i, j] = total
            pixels = sums[_ONE, _ONE]
            if 2 * pixels < max((bottom - top) * (right - left), 1):
                continue
            for last in range(_ONE, _CHANGE, -1):
                share = 1 / (sums[last, last] + (last == _TONE) * pixels)
                for i in range(last):
                    for j in range(i + 1):
                        sums[i, j] -= sums[last, i] * sums[last, j] * share
            for i in range(4):
                for j in range(i + 1):
                    cells[count, i, j] = cells[count, j, i] = sums[i, j] / pixels
            places[count, 0], places[count, 1] = (left + right + 1) / 2 / width, (top + bottom - 1) / 2 / height
            count += 1
    return count


@kernel
def _motion_at(places: np.ndarray, at: int, fit: np.ndarray) -> tuple[float, float, float, float]:
    """Return the factors of the four terms in what is left of the change."""
    x, y = places[at, 0] - 0.5, places[at, 1] - 0.5
    return fit[0] * x + fit[1] * y + fit[2], fit[3] * x + fit[4] * y + fit[5], fit[6], -1.0


@kernel
def _squared_error(cells: np.ndarray, places: np.ndarray, at: int, fit: np.ndarray) -> float:
    factors, total = _motion_at(places, at, fit), 0.0
    for i in range(4):
        for j in range(4):
            total += factors[i] * factors[j] * cells[at, i, j]
    return max(total, 0.0)


@kernel
def _refit(cells: np.ndarray, places: np.ndarray, weights: np.ndarray, fit: np.ndarray, hold: float) -> None:
    """Solve the weighted least squares for `fit`. `hold` is how firmly the two terms that tilt keep their values."""
    normal, terms = np.zeros((_UNKNOWNS, _UNKNOWNS + 1)), (0, 0, 0, 1, 1, 1, 2, 3)
    for at in range(len(cells)):
        x, y = places[at, 0] - 0.5, places[at, 1] - 0.5
        basis = (x, y, 1.0, x, y, 1.0, 1.0, 1.0)
        for i in range(_UNKNOWNS):
            for j in range(i, _UNKNOWNS + 1):
                normal[i, j] += weights[at] * basis[i] * basis[j] * cells[at, terms[i], terms[j]]
    ridge = 1e-4 * (normal[2, 2] + normal[5, 5]) + 1e-9
    for i in range(_UNKNOWNS):
        held = hold * ridge * (i in (1, 3))
        normal[i, i], normal[i, _UNKNOWNS] = normal[i, i] + ridge + held, normal[i, _UNKNOWNS] + held * fit[i]
    solve(normal)
    for i in range(_UNKNOWNS):
        fit[i] = normal[i, _UNKNOWNS]


@kernel
def solve(system: np.ndarray) -> None:
    """Solve in place: the upper half of a positive definite matrix is followed by columns that become solutions.

    numba's own solver would load scipy.linalg, which takes longer than many comparisons.
    """
    size, end = system.shape
    for i in range(size):
        for below in range(i + 1, size):
            factor = system[i, below] / system[i, i]
            for j in range(below, end):
                system[below, j] -= factor * system[i, j]
    for i in range(size - 1, -1, -1):
        for j in range(size, end):
            for later in range(i + 1, size):
                system[i, j] -= system[i, later] * system[later, j]
            system[i, j] /= system[i, i]


@kernel
def _mismatch(cells: np.ndarray, places: np.ndarray, fit: np.ndarray) -> float:
    """Return the cells' median misfit. Those with less detail than the ones that fit have little weight."""
    details, ratios, votes, level, total = np.empty(len(cells)), np.empty(len(cells)), np.zeros(200), 1e-9, 0.0
    for at in range(len(cells)):
        details[at] = max(cells[at, 0, 0] + cells[at, 1, 1], 0) + 1e-9
        ratios[at] = _squared_error(cells, places, at, fit) / details[at]
        say = 1 / (ratios[at] + 0.05) ** 2
        level, total = level + say * math.sqrt(details[at]), total + say
    for at in range(len(cells)):
        step = int(min(math.log(ratios[at]) * 12.5 + 150, 199)) if ratios[at] > 1e-5 else 0
        votes[step] += details[at] / (details[at] + (level / total) ** 2)
    half = sum(votes) / 2
    for step in range(200):
        half -= votes[step]
        if half <= 0:
            break
    return math.exp((step - 150) / 25)


@kernel
def _drift(cells: np.ndarray, places: np.ndarray, weights: np.ndarray, fit: np.ndarray) -> float:
    """Return the motion that is left within regions. A lens or a moved camera leaves some, and an editor none."""
    regions = np.zeros((_REGIONS**2, 2, 3))
    for at in range(len(cells)):
        region = int(places[at, 1] * _REGIONS) * _REGIONS + int(places[at, 0] * _REGIONS)
        factors = _motion_at(places, at, fit)
        for i in range(2):
            for j in range(2):
                regions[region, i, j] += weights[at] * cells[at, i, j]
            for j in range(4):
                regions[region, i, 2] -= weights[at] * cells[at, i, j] * factors[j]
    level, total, squares = 1e-9, 1e-9, 0.0
    for region in range(len(regions)):
        level += (regions[region, 0, 0] + regions[region, 1, 1]) / len(regions)
    for region in range(len(regions)):
        weight = min(regions[region, 0, 0] + regions[region, 1, 1], level)
        for i in range(2):  # a region with little detail is drawn towards no motion, so that its noise does not count
            regions[region, i, i] += 0.1 * level
        solve(regions[region])
        total += weight
        squares += weight * (regions[region, 0, 2] ** 2 + regions[region, 1, 2] ** 2)
    return math.sqrt(squares / total)


@kernel
def _discord(cells: np.ndarray, places: np.ndarray, fit: np.ndarray) -> float:
    """Return the share of cells that do not fit. Faint ones count too, so that a bold frame cannot decide."""
    against, total = 0.0, 1.0
    for at in range(len(cells)):
        detail = cells[at, 0, 0] + cells[at, 1, 1]
        say = detail / (detail + 1)
        against, total = against + say * (_squared_error(cells, places, at, fit) > _MISFIT**2 * detail), total + say
    return against / total
