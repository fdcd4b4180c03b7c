"""Gradient boosting fits each tree to what the trees before it left."""

import matplotlib.pyplot as plt
import numpy as np

import weald

rng = np.random.default_rng(0)
X = rng.uniform(-0.5, 0.5, (100, 1))
y = 3 * X[:, 0] ** 2 + 0.05 * rng.normal(size=100)
model = weald.GradientBoostingRegressor(max_depth=2, n_estimators=3, learning_rate=1).fit(X, y)

_, axes = plt.subplots(3, 2, figsize=(10, 9), layout="constrained")
for n_rounds, (left, right) in enumerate(axes, 1):
    weald.plot.residual_stages(model, X, y, n_rounds, ax=left)
    weald.plot.residual_stages(model, X, y, n_rounds, total=True, ax=right)
plt.show()
