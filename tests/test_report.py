import html
import os
import pickle
import re
import shutil
import subprocess

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from oracles import pair_ratios

import lowdim
from lowdim.report import Report

matplotlib.use("agg")
MARKUP = '<script>document.title = "ran"</script><b>&amp;'


@pytest.fixture(scope="module")
def X():
    return np.random.default_rng(0).standard_normal((60, 900))


def test_plots_show_the_true_ratios(X):
    result = lowdim.reduce(X, eps=0.4)
    report, ratios = result.report(), pair_ratios(X, result.points)[1]
    histogram = report.plot_ratios()
    assert histogram.get_yscale() == "log"
    assert sum(bar.get_height() for bar in histogram.containers[0]) == len(ratios)
    marks = [line.get_xdata()[0] for line in histogram.lines]
    np.testing.assert_allclose(marks, [ratios.min(), ratios.max()])
    np.testing.assert_allclose(
        report.plot_ratio_by_distance().collections[0].get_offsets()[:, 1], ratios
    )
    bound, measured, own = report.plot_distortion_by_k().lines
    assert own.get_xydata().tolist() == [[result.plan.k, result.certificate.distortion]]
    assert not (measured.get_ydata() > bound.get_ydata()).any()


def test_a_sampled_page_still_names_the_worst_pair(X, monkeypatch):
    monkeypatch.setattr("lowdim.report.measurements._MOST_PAIRS", 1)
    report = Report(X, X[:, :100] * 3, eps=0.1)
    first, second = report.certificate.worst_pair
    assert re.findall("<td>(.*?)</td>", report.html())[:2] == [str(first), str(second)]
    assert "a random sample" in report.html()
    assert "Failed" in report.html()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([[1, 2]], [[1]]),
        ([[1], [1]], [[2], [2]]),
        ([[1], [1]], [[0], [5]]),
        ([[0], [1]], [[0], [0]]),
    ],
)
def test_degenerate_points_get_a_page(before, after):
    assert Report(before, after, eps=0.1).html().count("data:image/png") == 3


def test_a_notebook_shows_the_page_and_a_pickle_drops_the_input(X):
    result = lowdim.reduce(pd.DataFrame(X, index=[f"cell {i}" for i in range(60)]), k=20)
    page = html.unescape(re.search('srcdoc="(.*)"', result._repr_html_(), re.DOTALL)[1])
    assert f"<td>cell {result.certificate.worst_pair[0]}</td>" in page
    assert "Union bound" in page
    assert len(pickle.dumps(result)) < X.nbytes / 10


@pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium")
def test_in_a_browser_plots_show_and_names_stay_text(X, tmp_path):
    page, picture = tmp_path / "report.html", tmp_path / "page.png"
    lowdim.reduce(X, eps=0.4).report(MARKUP, ids=[MARKUP] * 60).save(page)
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = ["chromium", "--headless", "--no-first-run", *(f"--disable-{what}" for what in quiet)]
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=900,2400"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--screenshot={picture}", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert f"<h1>{html.escape(MARKUP, quote=False)}</h1>" in dom
    assert not re.search('<script|<b>|(src|href)="(?!data:)', dom)
    assert "Certified: all 1,770 pairs" in dom
    bars = np.abs(imread(picture)[..., :3] * 255 - [0x1F, 0x5F, 0xA8]).max(axis=2) < 3
    assert bars.sum() > 5000
