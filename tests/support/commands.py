"""What the tests of the commands share."""

import io

import joblib
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

X, CODES = load_wine(return_X_y=True, as_frame=True)
X = X.iloc[:, [0, 1, 6, 9, 12]]
Y = np.array(["red", "rosé", "white"])[CODES]


def forest():
    return RandomForestClassifier(16, random_state=0)


def saved(model, X=X, y=Y):
    joblib.dump(model.fit(X, y), "model.joblib")
    return model


def predictions(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)["prediction"].tolist()
