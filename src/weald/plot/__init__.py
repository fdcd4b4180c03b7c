"""Pictures, on Matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

from weald.plot.explanations import importance_image, importances, partial_dependence, shap_summary
from weald.plot.scores import gains, search_grid, tree_curve, tree_spread
from weald.plot.surfaces import decision_boundary, residual_stages
from weald.plot.trees import tree, tree_text

__all__ = [
    "decision_boundary",
    "gains",
    "importance_image",
    "importances",
    "partial_dependence",
    "residual_stages",
    "search_grid",
    "shap_summary",
    "tree",
    "tree_curve",
    "tree_spread",
    "tree_text",
]
