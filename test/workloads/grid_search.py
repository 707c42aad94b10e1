"""Search a grid with scikit-learn on all nodes, and check the scores against those of one process."""

import socket

import muster.joblib  # noqa: F401
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC


def node_number(*_):
    return int(socket.gethostname()[-1:].replace("d", "0"))


def search(**more):
    grid = {"C": [0.1, 1, 10], "gamma": [1e-4, 1e-3, 1e-2]}
    scoring = {"accuracy": "accuracy", "node": node_number}
    return GridSearchCV(SVC(), grid, scoring=scoring, refit="accuracy", **more).fit(*load_digits(return_X_y=True))


alone = search()
nodes = set()
# An interpreter that is slow to start may miss a whole search.
while len(nodes) < 3:
    spread = search(n_jobs=-1)
    assert (spread.cv_results_["mean_test_accuracy"] == alone.cv_results_["mean_test_accuracy"]).all()
    nodes |= {int(node) for split in range(5) for node in spread.cv_results_[f"split{split}_test_node"]}
print(spread.best_params_, sorted(nodes))
