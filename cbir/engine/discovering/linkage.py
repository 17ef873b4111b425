"""Average-linkage clustering (Sokal and Michener 1958) of a sparse graph, in which a missing edge counts as 0."""

import heapq
from collections import defaultdict
from collections.abc import Mapping

Graph = Mapping[int, Mapping[int, float]]  # from each node to its neighbours, with the same weight both ways


def average_linkage(graph: Graph, threshold: float, max_bridge: float = 1) -> list[list[int]]:
    """Merge the two closest clusters for as long as the mean weight of all pairs across them reaches `threshold`.

    Two clusters of three nodes or more stay apart if over the share `max_bridge` of that weight hangs on one node.
    Each cluster starts with its medoid, the node that has the most weight to the others. Ties go to the lower number.
    """
    members = {node: {node} for node in graph}
    sums = {node: dict(edges) for node, edges in graph.items()}
    queue = [(-weight, a, b) for a in graph for b, weight in graph[a].items() if a < b and weight >= threshold]
    heapq.heapify(queue)

    def mean(a: int, b: int) -> float:
        return sums[a][b] / (len(members[a]) * len(members[b]))

    while queue:
        priority, a, b = heapq.heappop(queue)
        is_current = a in members and b in members and -priority == mean(a, b)  # or a merge has made this entry stale
        if is_current and _bridge(graph, *sorted([members[a], members[b]], key=len)) <= max_bridge:
            members[a] |= members.pop(b)
            del sums[a][b], sums[b][a]
            for other, weight in sums.pop(b).items():
                del sums[other][b]
                sums[a][other] = sums[other][a] = sums[a].get(other, 0) + weight
            for other in sums[a]:
                if (weight := mean(a, other)) >= threshold:
                    heapq.heappush(queue, (-weight, min(a, other), max(a, other)))
    return [_medoid_first(graph, cluster) for cluster in members.values()]


def _bridge(graph: Graph, smaller: set[int], larger: set[int]) -> float:
    """Return the largest share that one node has of the weight between two clusters, or 0 if one has few nodes."""
    weights: dict[int, float] = defaultdict(float)
    for node in smaller if len(smaller) > 2 else ():
        for other in graph[node].keys() & larger:
            weights[node] += graph[node][other]
            weights[other] += graph[node][other]
    return min(2 * max(weights.values()) / sum(weights.values()), 1) if weights else 0


def _medoid_first(graph: Graph, cluster: set[int]) -> list[int]:
    within = {node: sum(weight for other, weight in graph[node].items() if other in cluster) for node in cluster}
    return sorted(cluster, key=lambda node: (-round(within[node], 9), node))
