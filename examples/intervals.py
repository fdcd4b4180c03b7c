"""An interval for each patient, on the diabetes table of Efron and others (2004)."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import weald

X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
forest = weald.RandomForestRegressor(300, min_samples_leaf=5, oob_score=True, random_state=0)
order = forest.fit(X, y).predict(X_test).argsort()
X_test, y_test, patients = X_test[order], y_test[order], np.arange(len(order))
low, high = forest.predict_interval(X_test, coverage=0.9).T

_, ax = plt.subplots(figsize=(9, 4.5), layout="constrained")
ax.vlines(patients, low, high, color="lightsteelblue", linewidth=3, label="90% interval")
ax.plot(patients, forest.predict(X_test), label="prediction")
ax.plot(patients, y_test, "k.", label="outcome")
ax.set(xlabel="held-out patients, by prediction", ylabel="progress of the disease")
ax.set_title(f"{np.mean((low <= y_test) & (y_test <= high)):.0%} of the outcomes fall inside")
ax.legend()
plt.show()
