"""Gradient descent."""

import numpy as np
from harness import Contest, contest, table
from sklearn.linear_model import SGDRegressor

import timsah as tm


@contest("batch-descent")
def batch():
    data = table(1_000_000, 10)
    x, y = np.column_stack([np.ones(len(data)), data[:, :-1]]), data["y"].to_numpy()

    def loop():
        theta = np.zeros(x.shape[1])
        for _ in range(1000):
            theta -= 0.005 * (x.T @ (x @ theta - y)) / len(y)
        return theta

    def ours():
        return list(tm.descend("y ~ .", data, rate=0.005, steps=1000).coef.values())

    return Contest(ours, {"NumPy loop": loop})


@contest("sgd")
def stochastic():
    data = table(1_000_000, 10)
    x, y, exact = data[:, :-1].to_numpy(order="c"), data["y"].to_numpy(), tm.lm("y ~ .", data)

    def with_scikit_learn():
        model = SGDRegressor(penalty=None, max_iter=5, tol=None, random_state=0).fit(x, y)
        return dict(zip(exact.coef, [*model.intercept_, *model.coef_], strict=True))

    return Contest(
        lambda: tm.descend("y ~ .", data, method="sgd", steps=5).coef,
        {"scikit-learn": with_scikit_learn},
        agree=lambda ours, theirs: exact.cost(ours) <= exact.cost(theirs),
    )
