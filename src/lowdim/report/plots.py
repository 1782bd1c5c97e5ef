"""Each plot draws on the axes that it is given, and returns them."""

import math

import numpy as np
from matplotlib.axes import Axes

from lowdim.certification.certificate import Certificate
from lowdim.report.measurements import Curve, PairSample

_DATA, _BAND, _MARK = "#1f5fa8", "#d9ecd9", "#c2410c"
_RATIO = "squared distance after / before"
_LARGEST = 1e6  # ratios beyond this, infinity included, are drawn at it


def _extremes(certificate: Certificate) -> list[float]:
    return [min(ratio, _LARGEST) for ratio in (certificate.min_ratio, certificate.max_ratio)]


def histogram(axes: Axes, sample: PairSample, certificate: Certificate) -> Axes:
    eps, (least, most) = certificate.eps, _extremes(certificate)
    ends = min(least, 1 - (eps or 0.01)), max(most, 1 + (eps or 0.01))
    if eps is not None:
        axes.axvspan(1 - eps, 1 + eps, color=_BAND, label=f"1 ± {eps:.3g}")
    axes.hist(np.minimum(sample.ratios, _LARGEST), bins=90, range=ends, color=_DATA)
    axes.axvline(least, color=_MARK, linestyle="--", label=f"extremes: {least:.4g}, {most:.4g}")
    axes.axvline(most, color=_MARK, linestyle="--")
    axes.set_ylim(0.5, 10 * max(1, axes.get_ylim()[1]))
    axes.set(yscale="log", xlabel=_RATIO, ylabel="pairs")
    axes.legend(loc="upper center", ncols=2, frameon=False)
    return axes


def ratio_by_distance(axes: Axes, sample: PairSample, certificate: Certificate) -> Axes:
    if certificate.eps is not None:
        axes.axhspan(1 - certificate.eps, 1 + certificate.eps, color=_BAND, zorder=0)
    shown = (sample.distances > 0) & np.isfinite(sample.distances)
    size, opacity = (12, 0.8) if shown.sum() < 2000 else (2, 0.35)
    ratios = np.minimum(sample.ratios[shown], _LARGEST)
    axes.scatter(sample.distances[shown], ratios, size, _DATA, alpha=opacity, linewidths=0)
    if shown.any() and sample.distances[shown].max() > 20 * sample.distances[shown].min():
        axes.set_xscale("log")
    axes.set(xlabel="original distance", ylabel=_RATIO)
    return axes


def distortion_by_k(axes: Axes, curve: Curve, k: int, certificate: Certificate) -> Axes:
    axes.plot(curve.ks, curve.bound, color="gray", label=f"bound for {curve.rows:,} rows")
    axes.plot(curve.ks, curve.measured, "o-", color=_DATA, label="random signs, on those rows")
    if math.isfinite(certificate.distortion):
        axes.plot(k, certificate.distortion, "*", color=_MARK, markersize=14, label="this result")
    axes.set(xscale="log", xlabel="k", ylabel="distortion")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return axes
