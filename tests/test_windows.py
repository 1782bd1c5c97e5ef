"""The commands under an imitation of Windows."""

import mmap
import os
import re
from pathlib import Path

import numpy as np
import pytest

import lowdim

pytestmark = pytest.mark.usefixtures("in_a_folder")


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads /proc")
@pytest.mark.parametrize("options", ["", "--no-check", "--report out.html"])
def test_as_on_windows(run, monkeypatch, options):
    """It has neither preadv nor mmap's flags, and renames no file that is mapped."""
    monkeypatch.delattr(os, "preadv")
    for name in ("MAP_SHARED", "MAP_POPULATE", "PROT_READ"):
        monkeypatch.delattr(mmap, name)
    replace = Path.replace

    def refuse_if_mapped(partial, target):
        assert not re.search(rf" {partial.stat().st_ino} ", Path("/proc/self/maps").read_text())
        return replace(partial, target)

    monkeypatch.setattr(Path, "replace", refuse_if_mapped)
    assert run(f"reduce in.npy -o out.npy -k 200 --save-map map {options}")[0] == 0
    expected = lowdim.load("map").apply(np.load("in.npy"))
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-4)
