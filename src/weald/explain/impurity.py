"""What each column's splits gain on rows that their tree did not see."""

import numpy as np

from weald.assess.trial import Trial
from weald.assess.truth import places_of
from weald.estimators.tree import new_view
from weald.kernels.unfold import add_up
from weald.threads import Crew
from weald.training.averaging import is_left_out
from weald.trees.predict import leaf_indices

_COST_OF_A_NODE = 100


def unseen_gains(trial: Trial) -> np.ndarray:
    """`[tree, column]`, in units of impurity (Zhou and Hooker, 2021).

    A split's gain is the squared gap between its sides' means. Here one of the two factors comes
    from the unseen rows, so a split on noise gains nothing on average.
    """
    model, truth, trees = trial.model, trial.truth, trial.model._fitted_trees()
    outputs = truth.y.reshape(len(truth), -1)
    if trial.known is not None and truth.classes is not None:
        known = places_of(trial.known, truth.classes)
        outputs = 1.0 * (outputs == known[-trees.n_outputs :])
    # One of two classes stands for both, and several targets share the impurity.
    factor = 1 / model.n_outputs_ if trial.known is None else 1 + (trees.n_outputs == 1)
    unseen = np.column_stack(
        [truth.weights, truth.weights[:, None] * (outputs - outputs.mean(axis=0))]
    )

    def of_tree(at: int) -> np.ndarray:
        tree, rows = trees.part(at, at + 1), np.arange(len(truth))
        if trial.in_bag is not None:
            rows = rows[is_left_out(trial.in_bag[at], len(truth)) > 0]
        if not len(rows):
            return np.zeros(model.n_features_in_)
        leaves, is_leaf = (
            leaf_indices(tree, trial.numbers[rows], Crew(1))[:, 0],
            tree.nodes["right"] == 0,
        )
        # By node; bag or unseen; weight, outputs.
        sums = np.zeros((len(is_leaf), 2, 1 + trees.n_outputs))
        sums[is_leaf, 0, 0] = tree.leaf_weights
        sums[:, 0, 1:] = tree.leaf_outputs() * sums[:, 0, :1]
        for output, column in enumerate(unseen[rows].T):
            sums[:, 1, output] = np.bincount(leaves, column, len(is_leaf))
        add_up(tree.nodes, sums)
        splits = np.flatnonzero(~is_leaf)
        splits = splits[
            (sums[splits + 1, 1, 0] > 0) & (sums[splits + tree.nodes["right"][splits], 1, 0] > 0)
        ]
        left, right = sums[splits + 1], sums[splits + tree.nodes["right"][splits]]
        gaps = left[:, :, 1:] / left[:, :, :1] - right[:, :, 1:] / right[:, :, :1]
        gains = (
            (gaps[:, 0] * gaps[:, 1]).sum(axis=1)
            * left[:, 0, 0]
            * (right[:, 0, 0] / sums[splits, 0, 0])
        )
        return (
            np.bincount(new_view(model, tree).feature[splits], gains, model.n_features_in_)
            * factor
            / sums[0, 0, 0]
        )

    return np.array(
        model._crew().map(of_tree, range(len(trees)), len(trees.nodes) * _COST_OF_A_NODE)
    )
