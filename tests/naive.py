"""Slow, plain versions of what the kernels do."""

import numpy as np
from scipy.special import xlogy


def weighted_impurity(outputs, weights):
    """Squared error of `outputs[row, output]`; on one-hot classes this is Gini."""
    centred = outputs - np.average(outputs, axis=0, weights=weights)
    return weights @ (centred**2).sum(axis=1)


def entropy(outputs, weights):
    shares = np.average(outputs, axis=0, weights=weights)
    return -weights.sum() * xlogy(shares, shares).sum() / np.log(2)


def poisson_deviance(outputs, weights):
    means = np.average(outputs, axis=0, weights=weights)
    return weights @ xlogy(outputs, outputs / means).sum(axis=1) if means.all() else np.inf


def absolute_error(outputs, weights):
    return sum((abs(y[:, None] - y) @ weights).min() for y in outputs.T)


def gain(outputs, weights, is_left, impurity=weighted_impurity):
    sides = (impurity(outputs[side], weights[side]) for side in (is_left, ~is_left))
    return impurity(outputs, weights) - sum(sides)


def every_cut(column):
    """Masks of the left side: each threshold, with the missing values on either side."""
    is_missing = np.isnan(column)
    for value in np.unique(column[~is_missing]):
        yield column <= value
        if is_missing.any():
            yield (column <= value) | is_missing


def best_gain(X, outputs, weights, leaf_rows=1, leaf_weight=0.0, impurity=weighted_impurity):
    """The most that an allowed split gains, or None if there is none."""
    gains = [
        gain(outputs, weights, is_left, impurity)
        for column in X.T
        for is_left in every_cut(column)
        if min(is_left.sum(), (~is_left).sum()) >= leaf_rows
        and min(weights[is_left].sum(), weights[~is_left].sum()) >= leaf_weight
    ]
    return max(gains, default=None)


def rows_by_node(tree, X):
    """Each node of a `tree_` in preorder, with the rows of X that reach it."""
    pending = [(0, np.arange(len(X)))]
    while pending:
        node, rows = pending.pop()
        yield node, rows
        if tree.children_left[node] >= 0:
            is_left = tree.goes_left(node, X[rows, tree.feature[node]])
            pending.append((tree.children_right[node], rows[~is_left]))
            pending.append((tree.children_left[node], rows[is_left]))


def leaves(tree, X):
    reached = np.empty(len(X), int)
    for node, rows in rows_by_node(tree, X):
        reached[rows] = node
    return reached


def best_squares_gain_by_sorting(X, outputs, weights):
    """`best_gain` without limits, quick enough for large nodes."""
    centred = (outputs - np.average(outputs, axis=0, weights=weights)) * weights[:, None]
    best = 0.0
    for column in X.T:
        for filled in np.nan_to_num(column, nan=-np.inf), np.nan_to_num(column, nan=np.inf):
            order = np.argsort(filled)
            left = np.cumsum(weights[order])[:-1]
            right = np.cumsum(weights[order][::-1])[::-1][1:]
            gains = (np.cumsum(centred[order], axis=0)[:-1] ** 2).sum(axis=1) * (
                1 / left + 1 / right
            )
            best = max(best, gains[filled[order][1:] != filled[order][:-1]].max(initial=0))
    return best
