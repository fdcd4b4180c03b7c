"""Which pixels a forest looks at to read a digit."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import weald

X, y = load_digits(return_X_y=True)
forest = weald.RandomForestClassifier(random_state=0).fit(X, y)

_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, method in zip(axes, ["impurity", "permutation"], strict=True):
    weald.plot.importance_image(weald.importance(forest, X, y, method), ax=ax).set_title(method)
plt.show()
