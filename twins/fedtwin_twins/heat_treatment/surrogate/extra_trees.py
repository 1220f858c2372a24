"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), for the surrogate of the `recipe` twin.

scikit-learn grows the trees. They are kept as plain arrays, so that a model can be stored and used without it.
"""

from typing import Final

import numpy as np

from fedtwin_twins.contract import Arrays, Floats

_MOST_LEAVES: Final = 1000


def fit_forest(inputs: Floats, results: Floats, weights: Floats, count: int, seed: int) -> Arrays:
    """Grow `count` trees, and return the nodes of all of them in one set of arrays.

    `roots` has each tree's first node. A node sends a row to its second child if the row's `column` is above its
    `threshold`, and else to its first. A leaf is its own child.
    """
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(count, min_samples_leaf=len(results) // _MOST_LEAVES + 1, random_state=seed % 2**32)
    trees = [each.tree_ for each in forest.fit(inputs, results, weights).estimators_]
    sizes = np.array([tree.node_count for tree in trees])
    roots = np.cumsum(sizes) - sizes
    children = np.vstack([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    children = np.where(children < 0, np.arange(len(children))[:, None], children + np.repeat(roots, sizes)[:, None])
    return {
        "roots": roots.astype(np.int32),
        "children": children.astype(np.int32),
        "column": np.concatenate([np.maximum(tree.feature, 0) for tree in trees]).astype(np.int16),
        "threshold": np.concatenate([tree.threshold for tree in trees]).astype(np.float32),
        "value": np.concatenate([tree.value.ravel() for tree in trees]).astype(np.float32),
    }


def predict_forest(forest: Arrays, inputs: Floats) -> Floats:
    """Return the mean prediction of the trees. All rows descend all trees together, until each is at a leaf."""
    node, row = np.tile(forest["roots"], (len(inputs), 1)), np.arange(len(inputs))[:, None]
    while True:
        right = inputs[row, forest["column"][node]] > forest["threshold"][node]
        before, node = node, forest["children"][node, right.view(np.int8)]
        if np.array_equal(before, node):
            return np.asarray(forest["value"][node].mean(axis=1, dtype=float))
