import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    targets = re.findall(r"\]\(([^):#]+)[#)]", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_textbook_recipe_keeps_its_bounds(capsys):
    runpy.run_path(ROOT / "examples/textbook.py", run_name="__main__")  # it asserts each bound
    assert capsys.readouterr().out.count(", within ") == 4
