"""The file of codes, and the commands that write and search it."""

import json
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_codes import METRICS, embeddings

import lowdim

FOLDER = Path(__file__).parent / "data" / "codes-1"


def bracket_middle(number, knots):
    ends = 2 ** np.interp([number - 1, number], list(knots), list(knots.values()))
    return np.sqrt(ends[0] * ends[1]) if number else 0


def decode_by_the_docs(path):
    """The unbiased rows, with NumPy alone, as docs/codes.md defines them."""
    file = np.load(path)
    about, rows = json.loads(file["description"].tobytes()), []
    scale, is_product = 2.0 ** about["exponent"], about["metric"] == "inner_product"
    for data in file["codes"]:
        number, at = int.from_bytes(data.tobytes(), "little"), 24 + 16 * is_product
        label, length = number & 1023, number >> 10 & 16383
        centre = file["origin"] + file["centres"][label] * file["centre_units"][label] * scale
        knots = {0: -400, 200: -40, 1400: -4, 14900: 4, 16100: 40, 16382: 482}
        size, parts, start = scale * bracket_middle(length, knots), [], at + 16 * len(about["runs"])
        for run, (_, coded, bits) in enumerate(about["runs"]):
            share = bracket_middle(
                number >> at + 16 * run & 4095, {0: -14, 600: -4, 3700: 3, 4095: 40}
            )
            levels = [number >> start + bits * c & 2**bits - 1 for c in range(coded)]
            code = np.array(levels) - (2**bits - 1) / 2
            parts.append(code / np.linalg.norm(code) * share * size)
            start += (coded * bits + 7) // 8 * 8
        residual = np.concatenate(parts) @ file["rotation"]
        if is_product:
            axis, cosine = centre / np.linalg.norm(centre), (number >> 24 & 65535) / 32767 - 1
            residual += axis * (size * cosine - axis @ residual)
        rows.append((centre, residual, size, length == 16383))
    return map(np.array, zip(*rows, strict=True))


@pytest.mark.parametrize("metric", METRICS)
def test_version_1_means_what_the_docs_say_and_what_it_meant(metric):
    path, answers = FOLDER / f"{metric}.lowdim", np.load(FOLDER / "answers.npz")
    centres, residuals, sizes, is_zero = decode_by_the_docs(path)
    Q = answers["Q"].astype(float)
    if metric == "inner_product":
        expected = Q @ (centres + residuals).T
    else:
        Q = Q / np.linalg.norm(Q, axis=1, keepdims=True) if metric == "cosine" else Q
        gaps = Q[:, None] - centres
        squares = (np.square(gaps) - 2 * gaps * residuals).sum(axis=2) + np.where(
            is_zero, 0, sizes
        ) ** 2
        expected = np.where(is_zero, 1, squares / 2) if metric == "cosine" else np.sqrt(squares)
    pickled = pickle.loads((FOLDER / f"{metric}.pickle").read_bytes())
    for codes in (lowdim.load(path), pickled):
        np.testing.assert_allclose(codes.distances(answers["Q"])[0], expected, 1e-6, 1e-6)
        np.testing.assert_allclose(codes.decode(), answers[metric], atol=1e-5)
        np.testing.assert_array_equal(codes.encoder.encode(answers["X"]).data, codes.data)
        assert codes.ids[-1] == "row 119"


def test_saved_codes_are_mapped_and_whole(tmp_path):
    X = embeddings(500)
    codes = lowdim.compress(X, 0.8, ids=np.arange(500) + 2**60)
    codes.save(tmp_path / "a.lowdim")
    codes.encoder.save(tmp_path / "encoder.lowdim")
    loaded = lowdim.load(tmp_path / "a.lowdim")
    assert lowdim.runtime.memory.is_mapped(loaded.data)
    loaded.save(tmp_path / "a.lowdim")  # over the file that it reads
    for copy in (
        loaded,
        lowdim.Codes.load(tmp_path / "a.lowdim"),
        pickle.loads(pickle.dumps(loaded)),
    ):
        assert (str(copy), copy.ids[-1]) == (str(codes), 2**60 + 499)
        np.testing.assert_array_equal(copy.distances(X[:3]), codes.distances(X[:3]))
    np.testing.assert_array_equal(
        lowdim.load(tmp_path / "encoder.lowdim").encode(X).data, codes.data
    )
    index = pickle.loads(pickle.dumps(lowdim.NeighborIndex(loaded, threads=1)))
    assert (index.threads, index.query(X[4:5], 1)[1].item()) == (1, 4)


def test_any_damage_is_an_error_or_harmless(tmp_path):
    content, path = (FOLDER / "cosine.lowdim").read_bytes(), tmp_path / "damaged.lowdim"
    whole, refused = lowdim.load(FOLDER / "cosine.lowdim").decode(), 0
    for at in range(0, len(content), 23):
        path.write_bytes(content[:at])
        with pytest.raises(ValueError, match="cannot load"):
            lowdim.load(path)
        path.write_bytes(content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :])
        try:
            np.testing.assert_array_equal(lowdim.load(path).decode(), whole)
        except lowdim.errors.InputError:
            refused += 1
    assert refused > 0.9 * len(content) / 23


def test_a_later_version_and_a_compressed_file_are_named(tmp_path):
    arrays = dict(np.load(FOLDER / "cosine.lowdim"))
    np.savez_compressed(tmp_path / "packed.npz", **arrays)
    with pytest.raises(ValueError, match="compressed"):
        lowdim.load(tmp_path / "packed.npz")
    text = arrays["description"].tobytes().replace(b'"version": 1', b'"version": 2')
    np.savez(tmp_path / "later.npz", **arrays | {"description": np.frombuffer(text, np.uint8)})
    with pytest.raises(ValueError, match="upgrade lowdim"):
        lowdim.load(tmp_path / "later.npz")
    assert zipfile.ZipFile(FOLDER / "cosine.lowdim").testzip() is None


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.usefixtures("tiny_blocks")
def test_the_commands_compress_extend_and_search_with_ids(run, kind):
    X = embeddings(700, 16).round(3)
    frame = pd.DataFrame(X).add_prefix("c").assign(name=[f"é{row}" for row in range(700)])
    for name, part in (("old", frame[:600]), ("new", frame[600:][frame.columns[::-1]])):
        getattr(part, f"to_{kind}")(f"{name}.{kind}", index=False)
    status, text, _ = run(f"compress old.{kind} -o old.lowdim --recall 0.9 --metric cosine")
    codes = lowdim.load("old.lowdim")
    assert (status, text.splitlines()[:2]) == (0, str(codes).splitlines())
    assert codes.recall >= 0.9
    found = json.loads(run(f"compress new.{kind} -o new.lowdim --like old.lowdim --json")[1])
    assert (found["rows"], found["recall"]) == (100, None)
    later = lowdim.load("new.lowdim")
    np.testing.assert_array_equal(later.data, codes.encoder.encode(lowdim.read(f"new.{kind}")).data)
    assert later.ids[0] == "é600"
    assert "Estimated" in run(f"neighbors old.lowdim --queries new.{kind} -o near.csv")[1]
    near, rows = pd.read_csv("near.csv"), lowdim.NeighborIndex(codes).query(X[600:])[1]
    assert near["neighbor_id"].tolist() == [f"é{row}" for row in rows.ravel()]
    assert near["query_id"][0] == "é600"
    assert run("neighbors old.lowdim -o own.npz -n 2")[0] == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compress in.npz -o out.lowdim", "lowdim reduce"),
        ("compress in.npy -o out.npy", "end out.npy in .lowdim"),
        ("compress in.npy -o out.lowdim --bytes 2", "at least 6"),
        ("compress in.npy -o out.lowdim --like a.lowdim --bytes 20", "--like takes the size"),
        ("compress in.npy -o out.lowdim --like a.lowdim", "2,000 columns but a.lowdim takes 64"),
        ("compress in.npy -o out.lowdim --like in.npz", "cannot load codes from in.npz"),
        ("neighbors a.lowdim -o out.csv --metric cosine", "made for euclidean"),
        ("reduce a.lowdim -o out.npy", "holds codes"),
    ],
)
def test_a_command_that_fails_names_the_cause_and_writes_nothing(run, line, cause):
    lowdim.compress(embeddings(100), bytes_per_row=9).save("a.lowdim")
    status, _, error = run(line)
    assert status == 2
    assert cause in error
    assert not list(Path().glob("*out*"))


@pytest.mark.usefixtures("tiny_blocks")
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("lowdim.compression.holding_out._MOST_SAMPLE", 300)
    monkeypatch.setattr("lowdim.compression.holding_out._MOST_QUERIES", 50)

    def peak(n):
        np.save(tmp_path / "x.npy", embeddings(n))
        tracemalloc.start()
        lowdim.compress(lowdim.read(tmp_path / "x.npy"), bytes_per_row=60).save(
            tmp_path / "x.lowdim"
        )
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    monkeypatch.setattr("lowdim.compression.ranking.BLOCK_VALUES", 1 << 14)
    peak(2000)  # compiles
    assert peak(24_000) < peak(2000) + 500_000  # its codes alone take 1,440,000
