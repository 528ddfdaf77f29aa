"""The model that both peer servers answer with."""

import os

import numpy as np
from sklearn.cluster import KMeans

_arrays = dict(np.load(os.environ["PEER_MODEL"]))
_centers = _arrays["centers"]
_kmeans = KMeans(len(_centers), init=_centers, max_iter=1).fit(_centers)


def softmax(features: np.ndarray) -> np.ndarray:
    scaled = (features.reshape(1, -1) - _arrays["mean"]) / _arrays["deviation"]
    distances = _kmeans.transform(scaled)[0] ** 2
    exponentials = np.exp(1 - distances / distances.max())
    return exponentials / exponentials.sum()
