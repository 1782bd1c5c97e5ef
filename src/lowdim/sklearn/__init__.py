"""Estimators with scikit-learn's names and habits."""

from lowdim.sklearn.kmeans import KMeans
from lowdim.sklearn.neighbors import NeighborsTransformer
from lowdim.sklearn.projection import RandomProjection

__all__ = ["KMeans", "NeighborsTransformer", "RandomProjection"]
