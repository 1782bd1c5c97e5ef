"""The recipe from the textbooks: project with a Gaussian map, then use any plain algorithm.

If all pairs keep their squared distance within 1 +- eps, and kappa is (1 + eps) / (1 - eps):

- the j-th neighbour in the small space is at most sqrt(kappa) times as far as the true j-th;
- every partition keeps its k-means cost within 1 +- eps;
- so the partition that is cheaper in the small space costs at most kappa times the other.
"""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

import lowdim

EPS, DELTA = 0.4, 0.01
KAPPA = (1 + EPS) / (1 - EPS)


def cost(points, labels):
    clusters = (points[labels == label] for label in np.unique(labels))
    return sum(np.square(cluster - cluster.mean(axis=0)).sum() for cluster in clusters)


def show(claim, value, low, high):
    print(f"{claim}: {value:.3f}, within {low:.3f} to {high:.3f}")
    assert low <= value <= high


def main():
    X, _ = make_blobs(400, 5000, centers=12, cluster_std=15, random_state=0)
    k = lowdim.textbook_dim(len(X), EPS, DELTA)
    Y = lowdim.Projection(X.shape[1], k, family="gaussian").apply(X)
    print(f"From {X.shape[1]:,} to {k:,} dimensions.", lowdim.certify(X, Y, EPS), sep="\n")

    true_distances, _ = NearestNeighbors(n_neighbors=5).fit(X).kneighbors()
    _, found = NearestNeighbors(n_neighbors=5).fit(Y).kneighbors()
    stretch = np.linalg.norm(X[found] - X[:, None], axis=2) / true_distances
    show("The worst neighbour's distance, over the true one's", stretch.max(), 1, KAPPA**0.5)

    small, full = (KMeans(8, random_state=0).fit_predict(points) for points in (Y, X))
    for name, labels in (("small", small), ("original", full)):
        change = cost(Y, labels) / cost(X, labels)
        show(f"Cost after over before, clustered in the {name} space", change, 1 - EPS, 1 + EPS)
    beta = cost(Y, small) / cost(Y, full)
    show(
        "The first's true cost, over the second's", cost(X, small) / cost(X, full), 0, beta * KAPPA
    )


if __name__ == "__main__":
    main()
