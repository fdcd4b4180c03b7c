"""Four ensembles on two moons, and AdaBoost round by round."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split

import weald

X, X_test, y, y_test = train_test_split(
    *make_moons(500, noise=0.3, random_state=42), random_state=42
)
models = {
    "bagging": weald.BaggingClassifier(n_estimators=500),
    "forest": weald.RandomForestClassifier(500, max_leaf_nodes=16),
    "extra-trees": weald.ExtraTreesClassifier(500, max_leaf_nodes=16),
    "AdaBoost": weald.AdaBoostClassifier(n_estimators=30, learning_rate=0.5),
}
_, (above, below) = plt.subplots(2, 4, figsize=(14, 7), layout="constrained")
for ax, (name, model) in zip(above, models.items(), strict=True):
    result = weald.evaluate(model.set_params(random_state=0).fit(X, y), X_test, y_test)
    weald.plot.decision_boundary(model, X, y, ax=ax)
    ax.set_title(
        f"{name}: {result.score:.2f} ({result.interval[0]:.2f} to {result.interval[1]:.2f})"
    )
for ax, n_rounds in zip(below, [1, 5, 10, 30], strict=True):
    weald.plot.decision_boundary(models["AdaBoost"], X, y, n_rounds=n_rounds, ax=ax)
plt.show()
