import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import HashingVectorizer

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    targets = re.findall(r"\]\(([^):#]+)[#)]", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_shell_examples_run(page, run, rng):
    for name in ("in", "train", "test"):
        np.save(name, rng.standard_normal((12, 3000)))
    pd.DataFrame(np.load("in.npy")).add_prefix("x").to_csv("in.csv")
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for command in re.findall(r"(?m)^lowdim ([^#\n]*)", "\n".join(blocks)):
        status, _, message = run(command)
        assert (status, message) == (0, ""), command


def test_searching_embeddings(capsys):
    sentences = [f"item {a} {b} {a * b}" for a in range(40) for b in range(30)]
    counts = HashingVectorizer(n_features=300, token_pattern=r"\w+", ngram_range=(1, 2))
    main = runpy.run_path(ROOT / "examples/search_embeddings.py")["main"]
    main(sentences, "item 7 9 63", lambda texts: counts.transform(texts).toarray())
    assert "1.00  item 7 9 63" in capsys.readouterr().out


def test_finding_near_duplicates(tmp_path, capsys):
    (tmp_path / "copy.md").write_text(PAGES[0].read_text("utf-8") + "One more line.", "utf-8")
    main = runpy.run_path(ROOT / "examples/near_duplicates.py")["main"]
    main([*PAGES, tmp_path / "copy.md"])
    assert f"2 alike: {PAGES[0]} {tmp_path / 'copy.md'}" in capsys.readouterr().out


def test_clustering_a_table(run):
    X, truth = make_blobs(60, 800, centers=3, random_state=0)
    np.savetxt("table.csv", np.column_stack([X, truth]), "%.4f", ",")
    script = re.findall(r"(?m)^lowdim (.*)", (ROOT / "examples/cluster_table.sh").read_text())
    for command in script:
        for name, value in {"$table": "table.csv", "$clusters": "3", "$@": "--id -1"}.items():
            command = command.replace(f'"{name}"', value)
        assert run(command)[0] == 0
    assert pd.read_csv("clusters.csv").drop_duplicates().shape == (3, 2)


def test_the_textbook_recipe_keeps_its_bounds(capsys):
    runpy.run_path(ROOT / "examples/textbook.py", run_name="__main__")  # it asserts each bound
    assert capsys.readouterr().out.count(", within ") == 4
