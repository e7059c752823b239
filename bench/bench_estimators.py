"""Fitting, pruning and predicting through the estimators, beside scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import reference
from madprune import MADBaggingClassifier, prune

MEMBERS = {
    "tree": DecisionTreeClassifier(),
    "svm": SVC(gamma="auto"),
    "1nn": KNeighborsClassifier(1),
    "linear": LogisticRegression(),
}


def table(n_rows, n_features, form="array", n_classes=3):
    X, y = make_classification(
        n_rows, n_features, n_informative=min(n_features, 9), n_redundant=0, n_classes=n_classes,
        flip_y=0.05, random_state=0,
    )  # fmt: skip
    if form == "frame":
        return pd.DataFrame(X).add_prefix("x"), pd.Series(y).map("class {}".format)
    if form == "sparse":
        return sparse.csr_array(X * (np.abs(X) > 1.5)), y
    if form == "missing":
        X[np.abs(X) < 0.1] = np.nan
    return X, y


def mostly_same(labels, others):
    """Each library draws its own samples, so the members differ. Chance is a third."""
    return np.mean(labels == others) > 0.6


@pytest.mark.parametrize(
    ("member", "n_rows", "form"),
    [
        ("tree", 151, "array"),
        ("tree", 1501, "array"),
        ("tree", 501, "frame"),
        ("tree", 501, "sparse"),
        ("tree", 501, "missing"),
        ("svm", 501, "array"),
        ("1nn", 5001, "array"),
        ("linear", 501, "frame"),
    ],
)
def test_bagging_fit(race, tiny, member, n_rows, form):
    X, y = table(60 if tiny else n_rows, 10, form)
    settings = MEMBERS[member], 3 if tiny else 200
    race(
        lambda: MADBaggingClassifier(*settings, random_state=0).fit(X, y),
        {"BaggingClassifier.fit": lambda: BaggingClassifier(*settings, random_state=0).fit(X, y)},
        agree=lambda ours, theirs: mostly_same(ours.predict(X), theirs.predict(X)),
    )


@pytest.mark.parametrize(("n_rows", "n_features"), [(351, 34), (901, 9), (2503, 20)])
def test_1nn_margins(race, tiny, n_rows, n_features):
    # No public name stops at the margins. Imported here, so that the other cases run on any commit.
    from madprune._estimators.bootstrap import train_pool
    from madprune._members.run import member_outputs
    from madprune._voting.margin import hit_bits, unpack_bits

    X, y = table(60 if tiny else n_rows, n_features)

    def train():
        return train_pool(MEMBERS["1nn"], X, y, 3 if tiny else 200, random_state=0)

    def shared():
        pool = train()
        return hit_bits(member_outputs(pool.ensemble, X).codes, pool.training.codes)

    samples = train().in_bag

    def separate():
        return [KNeighborsClassifier(1).fit(X[rows], y[rows]).predict(X) == y for rows in samples]

    race(
        shared,
        {"separate searches": separate},
        agree=lambda bits, hits: np.array_equal(unpack_bits(bits, len(y)), hits),
    )


@pytest.mark.parametrize("n_rows", [1, 2003])
@pytest.mark.parametrize("member", MEMBERS)
def test_bagging_predict(race, tiny, member, n_rows):
    X, y = table(2400, 10)
    size, rows = 3 if tiny else 33, X[-n_rows:]
    ours = MADBaggingClassifier(MEMBERS[member], 2 * size, n_members=size, random_state=0)
    ours.fit(X[:300], y[:300])
    theirs = BaggingClassifier(MEMBERS[member], len(ours.estimators_), random_state=0)
    theirs.fit(X[:300], y[:300])
    race(
        lambda: ours.predict(rows),
        {},
        yardsticks={"as many in BaggingClassifier": lambda: theirs.predict(rows)},
        reference=lambda: reference.vote([kept.predict(rows) for kept in ours.estimators_]),
    )


# Rows, columns, classes and trees, where they are not the usual.
USUAL_FOREST = 5003, 16, 3, 128
FORESTS = {
    "200 rows": (200, 16, 3, 128),
    "1,000 rows": (1001, 12, 2, 128),
    "200,000 rows": (200_003, 12, 2, 100),
    "500 trees": (4001, 12, 2, 500),
    "26 classes": (8009, 12, 26, 100),
    "100 classes": (5003, 16, 100, 128),
    "500 columns": (3001, 500, 2, 100),
}


@pytest.mark.parametrize(
    "case", ["array", "frame", "sparse", "impure", "regression", "max_loss", *FORESTS]
)
def test_prune(race, tiny, case):
    n_rows, n_features, n_classes, n_trees = FORESTS.get(case, USUAL_FOREST)
    X, y = table(200 if tiny else n_rows, n_features, case, n_classes)
    kind = RandomForestRegressor if case == "regression" else RandomForestClassifier
    leaf = 5 if case == "impure" else 1
    forest = kind(30 if tiny else n_trees, max_features="sqrt", min_samples_leaf=leaf)
    forest.set_params(random_state=0).fit(X, y)
    answer = getattr(forest, "predict_proba", forest.predict)

    def averages_the_kept(pruned, source):
        kept = [getattr(source[index], answer.__name__)(X) for index in pruned.indices_]
        mean = np.average(kept, axis=0, weights=pruned.weights_)
        return np.allclose(getattr(pruned, answer.__name__)(X), mean)

    race(
        lambda: prune(forest, X, y, max_loss=0.01 if case == "max_loss" else None),
        {},
        yardsticks={
            "asking each tree, and its sample": lambda: (answer(X), forest.estimators_samples_),
        },
        reference=lambda: forest,
        agree=averages_the_kept,
    )
