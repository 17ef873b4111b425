"""Mean shift (Comaniciu and Meer 2002): pixels of one mode are joined, and then small regions are absorbed."""

import cv2
import numpy as np

from cbir.features.simd import LANES, broadcast, load, maximum, minimum, store
from cbir.kernels import kernel
from cbir.keywords.segmenters import PARAMETERS, Segmenter
from cbir.keywords.segmenters.graphs import components, region_means

_MAX_SHIFTS = 5
_OUTSIDE = 1e4  # a colour that is near no pixel's


class MeanShift(Segmenter):
    """Modes of position and colour."""

    def divide(self, rgb: np.ndarray) -> np.ndarray:
        modes = modes_of(
            cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab), PARAMETERS.spatial_bandwidth, PARAMETERS.colour_bandwidth
        )
        first, second, same = _edges(modes, PARAMETERS.same_mode)
        pixels = components(rgb.size // 3, first[same], second[same])
        sizes, colours = np.bincount(pixels), region_means(pixels, modes)
        limits = np.multiply(PARAMETERS.min_region_shares, len(pixels))
        merged = _absorb(pixels[first[~same]], pixels[second[~same]], sizes, colours, limits)
        return merged[pixels].reshape(rgb.shape[:2])


def modes_of(image: np.ndarray, radius: int, colour_radius: int) -> np.ndarray:
    """Return the colour of each pixel's mode, as OpenCV's slower `pyrMeanShiftFiltering` does on one level."""
    if 2 * radius >= LANES:
        raise ValueError(f"a window's row must fit in {LANES} lanes")
    height, width = image.shape[:2]
    planes = np.full((3, height + 2 * radius, width + LANES), _OUTSIDE, np.float32)
    planes[:, radius : radius + height, radius : radius + width] = image.transpose(2, 0, 1)
    _shift(planes, radius, colour_radius, modes := np.empty(image.shape, np.float32))
    return modes


@kernel
def _shift(planes: np.ndarray, radius: int, colour_radius: int, modes: np.ndarray) -> None:
    """Fill `modes`, moving each pixel to the mean place and colour of the like pixels around it until it rests."""
    pitch, plane, sums = planes.shape[2], planes[0].size, np.empty((5, LANES), np.float32)
    for top in range(modes.shape[0]):
        for left in range(modes.shape[1]):
            x, y, own = left, top, planes[:, top + radius, left + radius]
            light, a, b = own[0], own[1], own[2]
            for _ in range(_MAX_SHIFTS):
                counts = rows = lights = all_a = all_b = broadcast(0)
                for row in range(2 * radius + 1):
                    at = (y + row) * pitch + x
                    first, second, third = load(planes, at), load(planes, at + plane), load(planes, at + 2 * plane)
                    apart = (first - light) * (first - light) + (second - a) * (second - a) + (third - b) * (third - b)
                    like = minimum(maximum(colour_radius**2 + 1 - apart, 0), 1)  # 0 or 1, as all are whole numbers
                    counts, rows = counts + like, rows + row * like
                    lights, all_a, all_b = lights + like * first, all_a + like * second, all_b + like * third
                for at, lanes in enumerate((counts, rows, lights, all_a, all_b)):
                    store(sums, at * LANES, lanes)
                count = across = down = new_light = new_a = new_b = np.float32(0)
                for lane in range(2 * radius + 1):
                    count, across, down = (
                        count + sums[0, lane],
                        across + np.float32(lane) * sums[0, lane],
                        down + sums[1, lane],
                    )
                    new_light, new_a, new_b = new_light + sums[2, lane], new_a + sums[3, lane], new_b + sums[4, lane]
                if not count:
                    break
                share = 1 / np.float64(count)
                new_x, new_y = (
                    int(np.rint((across + (x - radius) * count) * share)),
                    int(np.rint((down + (y - radius) * count) * share)),
                )
                new_light, new_a, new_b = (
                    np.float32(np.rint(new_light * share)),
                    np.float32(np.rint(new_a * share)),
                    np.float32(np.rint(new_b * share)),
                )
                moved, changed = (
                    abs(new_x - x) + abs(new_y - y),
                    (new_light - light) ** 2 + (new_a - a) ** 2 + (new_b - b) ** 2,
                )
                x, y, light, a, b = new_x, new_y, new_light, new_a, new_b
                if not moved or moved + changed <= 1:
                    break
            modes[top, left, 0], modes[top, left, 1], modes[top, left, 2] = light, a, b


@kernel
def _edges(modes: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the pixels on either side of each edge between two, and whether their modes are within `limit`."""
    height, width = modes.shape[:2]
    count, colours, edge = 2 * height * width - height - width, modes.reshape(-1, 3), 0
    first, second, same = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.bool_)
    for down, across in ((0, 1), (1, 0)):
        for y in range(height - down):
            for own in range(y * width, (y + 1) * width - across):
                other = own + down * width + across
                first[edge], second[edge], same[edge] = own, other, _squared_distance(colours, own, other) <= limit**2
                edge += 1
    return first, second, same


@kernel
def _absorb(
    first: np.ndarray, second: np.ndarray, sizes: np.ndarray, colours: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Return each region's group. For each limit, every smaller group joins the neighbour most like it in colour."""
    groups, edges = np.arange(len(sizes)), len(first)
    for limit in limits:
        nearest, distances = np.arange(len(sizes)), np.full(len(sizes), np.inf)
        for edge in range(edges):
            own, other = first[edge], second[edge]
            distance = _squared_distance(colours, own, other) if own != other else np.inf
            for region, neighbour in ((own, other), (other, own)):  # without a branch, which would be a guess
                closer = (sizes[region] < limit) & (distance < distances[region])
                nearest[region] += closer * (neighbour - nearest[region])
                distances[region] = min(distance, distances[region])
        joined, kept = components(len(sizes), np.arange(len(sizes)), nearest), 0
        for edge in range(edges):
            first[kept], second[kept] = joined[first[edge]], joined[second[edge]]
            kept += first[kept] != second[kept]
        totals, sums = np.zeros(max(joined) + 1, np.int64), np.zeros((max(joined) + 1, 3))
        for region, group in enumerate(joined):
            totals[group] += sizes[region]
        for region, group in enumerate(joined):
            for channel in range(3):
                sums[group, channel] += colours[region, channel] * sizes[region] / totals[group]
        groups, sizes, colours, edges = joined[groups], totals, sums, kept
    return groups


@kernel
def _squared_distance(colours: np.ndarray, own: int, other: int) -> float:
    total = 0.0
    for channel in range(3):
        total += (colours[own, channel] - colours[other, channel]) ** 2
    return total
