"""Connected components of undirected graphs."""

import numpy as np
import scipy

from textonlib._utils.arrays import Array


def label_components(node_count: int, first_nodes: Array, second_nodes: Array) -> Array:
    """Label each node's component, from 0 in order of first occurrence.

    Edge i joins ``first_nodes[i]`` and ``second_nodes[i]``.

    >>> label_components(4, np.array([3]), np.array([1])).tolist()
    [0, 1, 2, 1]
    """
    weights = np.ones(len(first_nodes))
    graph = scipy.sparse.coo_array((weights, (first_nodes, second_nodes)), (node_count, node_count))
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])


def find_first_members(groups: Array) -> Array:
    """Return, for each item, the index of the first item of its group."""
    _, first_indices, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    return first_indices[group_indices]


def merge_groups(first_groups: Array, second_groups: Array) -> Array:
    """Label the components in which items are joined if they share a group in either array."""
    item_count = len(first_groups)
    first_members = [find_first_members(first_groups), find_first_members(second_groups)]
    items = np.tile(np.arange(item_count), 2)
    return label_components(item_count, items, np.concatenate(first_members))
