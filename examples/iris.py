"""Which measurements tell irises apart, by three methods, and one tree's rules."""

import matplotlib.pyplot as plt
import polars as pl
from sklearn.datasets import load_iris

import weald

iris = load_iris()
X, y = pl.DataFrame(iris.data, iris.feature_names), iris.target_names[iris.target]
forest = weald.RandomForestClassifier(500, random_state=0).fit(X, y)

_, axes = plt.subplots(2, 2, figsize=(13, 7), layout="constrained")
for ax, method in zip(axes.flat, ["permutation", "oob_impurity", "impurity"], strict=False):
    weald.plot.importances(weald.importance(forest, X, y, method), ax=ax)
weald.plot.shap_summary(weald.shap_values(forest, X), output="virginica", ax=axes[1, 1])

# The petal's length and width stand in for each other, so each alone understates the petal.
print(weald.importance(forest, X, y, column_groups={"petal": [2, 3], "sepal": [0, 1]}))
print(weald.plot.tree_text(weald.DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)))
plt.show()
