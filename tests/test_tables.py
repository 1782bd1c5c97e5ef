"""Tables in text, as people save them."""

import functools
import gzip
import io
import json
import re

import numpy as np
import pandas as pd
import pytest

import lowdim

VALUES = np.array([[1.5, -2, 30.25], [4, 5.125, 6], [0.75, 8, -9e-3], [7, 0.5, 1e3], [2.5, 3, 1]])
NAMES, IDS = ("a", "b", "c"), ["p", "q r", "s", "t", "u"]
FRAME = pd.DataFrame(VALUES, columns=NAMES)
NAMED = FRAME.set_axis(pd.Index(IDS, name="name"))
CLEAN = NAMED.to_csv()


def savetxt(**options):
    np.savetxt(text := io.StringIO(), VALUES, **options)
    return text.getvalue()


@pytest.fixture(params=["one block", "many blocks", "as if wide"])
def read(tmp_path, request, monkeypatch):
    if request.param == "as if wide":
        monkeypatch.setattr("lowdim.formats.parsing._WIDE", 0)
    if request.param == "many blocks":
        request.getfixturevalue("tiny_blocks")

    def read(content, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return lowdim.read(tmp_path / "table", **options)

    return read


WITH_IDS = {
    "clean": CLEAN,
    "tabs": NAMED.to_csv(sep="\t"),
    "semicolons": NAMED.to_csv(sep=";"),
    "pipes": NAMED.to_csv(sep="|"),
    "decimal commas": NAMED.to_csv(sep=";", decimal=","),
    "decimal commas and tabs": NAMED.to_csv(sep="\t", decimal=","),
    "quoted decimal commas": NAMED.to_csv(decimal=","),
    "all quoted": NAMED.to_csv(quoting=1),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no last newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Measurements, 2024\nSecond run\n\n" + CLEAN,
    "padded title": "Measurements,,,\n,,,\n" + CLEAN,
    "comments": "# made by a script, on a Monday, by night, twice\n" + CLEAN,
    "Excel's hint": "sep=;\n" + NAMED.to_csv(sep=";"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in the body": CLEAN.replace("\n", ",\n").replace("c,\n", "c\n"),
    "spaces after commas": NAMED.to_csv(quoting=2).replace(",", ", "),
    "a title with a comma": "Sales, 2024\n" + NAMED.to_csv(sep=";", decimal=","),
    "plus signs": CLEAN.replace(",4.0", ",+4.0"),
    "R's write.csv": NAMED.rename_axis("").to_csv(quoting=2),
    "R's write.table": NAMED.to_csv(sep=" ", quoting=2, index_label=False),
    "R's tabs": NAMED.to_csv(sep="\t", index_label=False),
}


@pytest.mark.parametrize("form", WITH_IDS)
def test_every_form_reads_as_the_clean_file(read, form):
    table = read(WITH_IDS[form])
    np.testing.assert_array_equal(table.points, VALUES)
    assert (table.columns, table.ids.tolist(), table.left_out) == (NAMES, IDS, ())


@pytest.mark.parametrize(
    ("text", "columns", "labels"),
    [
        (FRAME.to_csv(index=False), NAMES, []),
        (FRAME.to_csv(index=False, header=False), None, []),
        (FRAME.to_csv(index=False, header=False, sep=";", decimal=","), None, []),
        ("A title\n" + FRAME.to_csv(index=False, header=False), None, []),
        (FRAME.to_csv(), NAMES, ["id"]),
        (FRAME.set_axis([9, 4, 7, 1, 3]).to_csv(), NAMES, ["id"]),
        (pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(), NAMES, ["id", "Unnamed: 0"]),
        (FRAME.to_csv(index_label=False), NAMES, ["id"]),
        (FRAME.to_csv(index_label="user_id"), NAMES, ["user_id"]),
        (FRAME.assign(label=[0, 1, 0, 1, 1]).to_csv(index=False), NAMES, ["label"]),
        (FRAME.assign(zip=["007", "010", "x", "y", "z"]).to_csv(index=False), NAMES, ["zip"]),
        (FRAME.assign(day="01.02.2024").to_csv(index=False), NAMES, ["day"]),
        (NAMED.to_csv(header=False), None, ["column 1"]),
        (pd.DataFrame(VALUES).to_csv(), ("0", "1", "2"), ["id"]),
        (pd.DataFrame(VALUES).to_csv(index=False), ("0", "1", "2"), []),
        (pd.DataFrame(VALUES, IDS).to_csv(index_label="word"), ("0", "1", "2"), ["word"]),
        (NAMED.set_axis([2019, 2020, 2021], axis=1).to_csv(), ("2019", "2020", "2021"), ["name"]),
        (savetxt(), None, []),
        (savetxt(fmt="%12.4f"), None, []),
        (savetxt(header="a b c"), NAMES, []),
        (savetxt(header="a,b,c", delimiter=","), NAMES, []),
    ],
)
def test_no_row_is_lost_and_no_index_is_a_feature(read, text, columns, labels):
    table = read(text)
    np.testing.assert_array_equal(table.points, VALUES)
    assert (table.columns, list(table.labels)) == (columns, labels)


@pytest.mark.parametrize(
    ("text", "cause", "option", "expected"),
    [
        ("0,5.5\n1,2\n2,7\n3,1\n", "--id 1", {"ids": "1"}, [[5.5], [2], [7], [1]]),
        (
            "t,x\n1,5\n2,2\n3,7\n4,1\n",
            "--features 1:",
            {"features": "1:"},
            [[1, 5], [2, 2], [3, 7], [4, 1]],
        ),
        ("0,1,2\n5,3,4\n7,1,2\n", "--header or", {"header": True}, [[5, 3, 4], [7, 1, 2]]),
        ("0,1,2\n5,3,4\n", "--no-header", {"header": False}, [[0, 1, 2], [5, 3, 4]]),
        ("700,20,35\n.5,.3,.4\n", "may be a header", {"header": True}, [[0.5, 0.3, 0.4]]),
        ("a;b\n1,234;5\n7;8,000\n", "--decimal ,", {"decimal": ","}, [[1.234, 5], [7, 8]]),
        ("a;b\n1.234;5\n7;8.000\n", "--decimal .", {"decimal": "."}, [[1.234, 5], [7, 8]]),
        (
            "Run two, repeated\n.5,.2,1\n.7,.1,2\n",
            "--skip 1",
            {"skip": 1},
            [[0.5, 0.2, 1], [0.7, 0.1, 2]],
        ),
        ("a,b\n.5,.2,1\n.7,.1,2\n", "--id 1", {"ids": 0}, [[0.2, 1], [0.1, 2]]),
        ("a,b\nkg,m\n1,2\n5,3\n", "--skip 1", {"skip": 1}, [[1, 2], [5, 3]]),
        ("n,a\nx,1\nTotal,1\n", "--id 1", {"ids": "n"}, [[1], [1]]),
        ("é,b\n1,2\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, [[1, 2]]),
        ("a\tb\n1\t2\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, [[1, 2]]),
        ("country,2018,2019\nfr,5,9\nde,7,3\n", "--header", {"header": True}, [[5, 9], [7, 3]]),
        (
            'w\ta\tb\n"so\t1\t5\nit"\t3\t4\n',
            "--no-quotes",
            {"quotes": False},
            [[1, 5], [3, 4]],
        ),
        ("id,a\n7,1\n9,3\nTotal,4\n", "looks like a summary", {"ids": "1"}, [[1], [3], [4]]),
        ("a,b\n$5,2\n$6,3\n", "--drop 1", {"drop": 0}, [[2], [3]]),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(read, text, cause, option, expected):
    with pytest.raises(ValueError, match=cause):
        read(text)
    assert read(text, **option).points.tolist() == expected


@pytest.mark.parametrize(
    "cell", ["", "NA", "nan", "inf", "oops", "1e999", "5%", '"1,234.5"', "1_0"]
)
@pytest.mark.parametrize("line", [3, 9000])
def test_a_bad_cell_is_named_by_line_and_column(read, cell, line):
    lines = ["Title", "name,a,b", *['"x",1.5,2.5'] * 8998]
    lines[line - 1] = f"y,1.5,{cell}"
    with pytest.raises(ValueError, match=rf"line {line:,}, column 3 \(b\)"):
        read("\n".join(lines))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("a,b,c\n", "no rows"),
        ("a,b\nx,y\nz,w\n", "no columns of numbers"),
        (CLEAN + "v,1,2", "line 7 has 3 cells"),
        (CLEAN + "v,1,2,3,4", "line 7 has 5 cells"),
        ("1,2\n3,4,5\n6,7,8\n2,2,2\n", "line 1 has 2 cells"),
        ("n,a,b,c,d\nx,,,,1\ny,1,2,3,4\nz,5,6,7,8\n", "line 2, column 2"),
        ("x,,,,1\ny,1,2,3,4\nz,5,6,7,8\n", "line 1, column 2"),
        ("1.5,NA,3\n3,4,5\n6,7,8\n", "line 1, column 2"),
        (",2.5,3\n3,4,5\n6,7,8\n", "line 1, column 1 is empty"),
        ('a,b,n\n5,2,x\n3,4,"y\n1,6,z\n', "line 3 has a quote"),
        (gzip.compress(CLEAN.encode())[:-12], "ended before"),
    ],
)
def test_damage_is_refused(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_columns_are_chosen(read):
    table = read(CLEAN, ids="c", drop=["2"])
    assert (table.points.tolist(), table.left_out) == (VALUES[:, 1:2].tolist(), ("a",))
    assert list(table.labels) == ["c", "name"]
    assert "Kept as ids and labels: c, name.\nLeft out: a." in str(table)
    assert read(CLEAN, features="c,a").points.tolist() == VALUES[:, [2, 0]].tolist()
    assert read(CLEAN, features=[-1, 1]).columns == ("c", "a")
    assert read(CLEAN, features="3:").columns == ("b", "c")
    for selection, cause in (("z", "no column 'z'; they are name, a"), ("9", "from 1 to 4")):
        with pytest.raises(ValueError, match=cause):
            read(CLEAN, drop=selection)


def test_transposing_swaps_names_and_ids(read):
    table = read(NAMED.T.to_csv(), transpose=True)
    assert (table.points.tolist(), table.columns, table.ids.tolist()) == (
        VALUES.tolist(),
        NAMES,
        IDS,
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sales, 2024\n1,5;2,5\n3,5;0,5\n", [[1.5, 2.5], [3.5, 0.5]]),
        ("w;x;y;z\na;b;c;1,5\nd;e;f;2,5\n", [[1.5], [2.5]]),
        ("tags,x\n1;2;3,0.5\n4;5;6,1.5\n", [[0.5], [1.5]]),
        ("name 0.5 0.1 0.3\nthe 0.2 0.9 0.4\n", [[0.5, 0.1, 0.3], [0.2, 0.9, 0.4]]),
    ],
)
def test_text_that_resembles_a_layout(read, text, expected):
    assert read(text).points.tolist() == expected


def test_true_and_false_are_numbers(read):
    assert read("a,b\nTrue,2\nfalse,5\n").points.tolist() == [[1, 2], [0, 5]]


def test_long_quoted_text_with_line_breaks(read):
    frame = pd.DataFrame({"text": ['one,\n"two" ' * 900] * 20, "a": 1.5, "b": range(20)})
    table = read(frame.to_csv(index=False))
    assert (table.ids.tolist(), table.points[:, 1].tolist()) == (list(frame.text), list(frame.b))


def advice_in(message):
    """The options that an error names, each as `read` takes it."""
    switches = {"header": {"header": True}, "no-header": {"header": False}}
    switches |= {"quotes": {"quotes": True}, "no-quotes": {"quotes": False}}
    for name, value in re.findall(r"--([a-z-]+)(?: ([\d:,.]+))?", message):
        given = {{"id": "ids"}.get(name, name): int(value) if name == "skip" else value}
        yield switches.get(name, given)


def can_be_read(path, expected, options, turns=2):
    """Whether the file gives `expected`, at once or by following some of the advice."""
    try:
        return lowdim.read(path, **options).points.tolist() == expected
    except ValueError as error:
        advice = list(advice_in(str(error))) if turns else []
    return any(can_be_read(path, expected, options | more, turns - 1) for more in advice)


def random_table(random):
    shape = random.choice([1, 2, 5, 30, 300]), random.choice([2, 3, 6, 12, 120])
    values = [
        random.standard_normal(shape) * 10.0 ** random.integers(-30, 30),
        random.poisson(random.choice([1, 50]), shape),
        random.normal(5, 1, shape).round(2),
        np.c_[random.integers(18, 90, shape[0]), random.normal(170, 9, shape).round(1)],
    ][random.integers(4)]
    ids = [[f"row {at}" for at in range(len(values))], 10**18 + random.permutation(len(values))]
    frame = pd.DataFrame(values).add_prefix("x")
    if random.random() < 0.2:
        frame = pd.DataFrame({"vector": values.tolist()})
    return values, frame, ids[random.integers(2)] if random.random() < 0.7 else None


def save_somehow(random, frame, folder):
    kind = random.choice(["csv", "csv", "csv", "parquet", "jsonl", "feather"])
    path = folder / f"any.{kind}"
    if kind == "csv":
        marks = [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), (",", ",")]
        delimiter, decimal = marks[random.integers(len(marks))]
        has_header = random.random() < 0.7 or (
            frame.columns[0] == "id" and frame.id.dtype.kind == "i"
        )
        text = frame.to_csv(sep=delimiter, decimal=decimal, header=has_header, index=False)
        path.write_text("Our results\n" * (random.random() < 0.2) + text)
    elif kind == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")))
    else:
        getattr(frame, f"to_{kind}")(path)
    return path


def test_a_random_table_is_read_rightly_or_its_error_leads_there(tmp_path, request):
    count, refused = 5000 if request.config.getoption("--deep") else 400, 0
    for seed in range(count):
        random = np.random.default_rng(seed)
        values, frame, ids = random_table(random)
        if ids is not None:
            frame.insert(0, "id", ids)
        path = save_somehow(random, frame, tmp_path)
        assert can_be_read(path, values.tolist(), {}), seed
        try:
            found = lowdim.read(path).ids
        except ValueError:
            refused += 1
        else:
            assert ids is None or list(map(str, found)) == list(map(str, ids)), seed
    assert refused < 0.03 * count


ROWS = 3000
LATE_COLUMNS = {
    "codes": [f"{at // 120:02d}" for at in range(ROWS)],
    "text among numbers": ["X" if at > ROWS - 9 else at % 22 for at in range(ROWS)],
    "numbers among text": [at if at < 1000 else f"s{at}" for at in range(ROWS)],
    "row numbers": list(range(ROWS)),
    "one huge value": [*[1] * (ROWS - 1), 10**9],
    "one fraction": [*[7] * (ROWS - 1), 0.5],
    "one gap": [*[0.5] * (ROWS - 1), None],
}


@pytest.mark.parametrize("kind", LATE_COLUMNS)
@pytest.mark.parametrize("name", ["id", "x"])
@pytest.mark.parametrize("marks", [{}, {"sep": ";", "decimal": ","}], ids=["plain", "commas"])
def test_the_order_of_the_rows_changes_nothing(read, kind, name, marks, rng):
    late_fractions = np.arange(ROWS) % 5 + 0.5 * (np.arange(ROWS) > 2900)
    frame = pd.DataFrame({name: LATE_COLUMNS[kind], "a": late_fractions, "b": 1}, dtype=object)
    frame["a"] = [f"{value:g}".replace(".", marks.get("decimal", ".")) for value in late_fractions]
    frame[name] = [
        each if each != 0.5 else f"0{marks.get('decimal', '.')}5" for each in frame[name]
    ]
    outcomes = []
    for order in (np.arange(ROWS), np.arange(ROWS)[::-1], rng.permutation(ROWS)):
        try:
            table = read(frame.iloc[order].to_csv(index=False, **marks))
            outcomes.append((table.columns, table.points[np.argsort(order)].tolist()))
        except ValueError as error:
            outcomes.append(list(advice_in(str(error))))
    assert outcomes[0] == outcomes[1] == outcomes[2]


@pytest.mark.parametrize(
    ("name", "at", "values"),
    [
        ("id", 0, 10**18 + np.array([5, 1, 9, 7, 3])),
        ("user_id", 2, [1000, 1007, 1000, 1003, 1007]),
        ("label", 3, [0.0, 1.0, 2.0, 0.0, 1.0]),
        ("when", 3, [f"2024-01-01 09:0{at}" for at in range(5)]),
    ],
)
def test_ids_and_labels_are_carried_as_written(read, name, at, values):
    frame = FRAME.copy()
    frame.insert(at, name, values)
    table = read(frame.to_csv(index=False))
    assert (table.points.tolist(), table.ids.tolist()) == (VALUES.tolist(), list(map(str, values)))


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_a_column_that_swamps_the_others_is_a_doubt(tmp_path, ending):
    frame, path = (
        NAMED.reset_index().assign(when=1.7e9 + 1e5 * np.arange(5)),
        tmp_path / f"a.{ending}",
    )
    {"csv": frame.to_csv, "parquet": frame.to_parquet}.get(
        ending, functools.partial(frame.to_json, orient="records", lines=True)
    )(path, index=False)
    with pytest.raises(ValueError, match="when would swamp") as caught:
        lowdim.read(path)
    carry, use = advice_in(str(caught.value))
    assert lowdim.read(path, **carry).points.tolist() == VALUES.tolist()
    assert lowdim.read(path, **use).columns == (*NAMES, "when")
