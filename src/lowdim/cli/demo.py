"""`lowdim demo`."""

import importlib.util
import re
from pathlib import Path
from typing import Any

import lowdim
from lowdim.cli import options, terminal

EPS = 0.2


def _documentation_features() -> Any:
    """Real text with no download: the docstrings of the installed scikit-learn."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    package = importlib.util.find_spec("sklearn")
    assert package is not None
    assert package.origin is not None
    sources = sorted(Path(package.origin).parent.glob("*/_*.py"))
    docstrings = (text for path in sources for text in path.read_text("utf-8").split('"""')[1::2])
    paragraphs = {" ".join(part.split()) for text in docstrings for part in re.split("\n\n+", text)}
    texts = sorted(paragraph for paragraph in paragraphs if paragraph.count(" ") >= 7)
    return TfidfVectorizer(ngram_range=(1, 2)).fit_transform(texts).astype("float32")


def demo(as_json: options.Json = False) -> None:
    """Reduce real text features and check every pair. Needs no download."""
    terminal.say("Counting words and word pairs in scikit-learn's docstrings...")
    features = _documentation_features()
    terminal.say(f"Running lowdim.reduce(X, eps={EPS}). The first run also compiles kernels...")
    with terminal.progress_bar() as bar:
        result = lowdim.reduce(features, eps=EPS, progress=bar)
    hint = f"On your own data: lowdim reduce in.npy -o out.npy --eps {EPS}"
    terminal.show(f"{result}\n{hint}", as_json, result)
