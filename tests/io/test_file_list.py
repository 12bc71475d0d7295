import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import read_rows, run_cli, save_image

from vessel_monai.core.errors import VesselError
from vessel_monai.io.file_list import read_file_list
from vessel_monai.io.tables import write_table

TABLE = [
    ["id", "Photo", "note"],
    ["007", "eyes/Müller, L.png", "größer; 1,5"],
    ["8", "eyes\\b.png", ""],
]


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "eyes").mkdir()
    for name in ("Müller, L.png", "b.png"):
        (tmp_path / "eyes" / name).touch()
    return tmp_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("preamble", ["", "sep={}\r\n", "Visit 2{0}{0}\r\n\r\n"])
def test_a_list_reads_the_same_however_excel_saved_it(directory, encoding, delimiter, preamble):
    with (directory / "list.csv").open("w", encoding=encoding, newline="") as file:
        file.write(preamble.format(delimiter))
        csv.writer(file, delimiter=delimiter).writerows([*TABLE, ["", "", ""]])
    assert [(entry.path, entry.cells) for entry in read_file_list(directory / "list.csv")] == [
        (directory / "eyes/Müller, L.png", {"id": "007", "note": "größer; 1,5"}),
        (directory / "eyes/b.png", {"id": "8", "note": ""}),
    ]


def test_a_decimal_comma_is_no_delimiter(directory):
    (directory / "list.csv").write_text("eyes/b.png;1,5\neyes/Müller, L.png;2,5\n")
    cells = [entry.cells for entry in read_file_list(directory / "list.csv")]
    assert cells == [{"column_2": "1,5"}, {"column_2": "2,5"}]


def test_bare_paths_need_no_heading(directory):
    (directory / "list.csv").write_text("eyes/gone.png\neyes/Mu\u0308ller, L.png\neyes/b.png\n")
    assert [entry.path.exists() for entry in read_file_list(directory / "list.csv")] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [("left,right\neyes/b.png,eyes/b.png\n", "several columns"), ("a,b\n1,2\n", "no column"),
     ("path,age\neyes/b.png,1,5\n", "line 2"), ("PK\3\4", "workbook"), ("\n", "is empty")],
)  # fmt: skip
def test_an_ambiguous_list_is_rejected_with_its_cause(directory, content, message):
    (directory / "list.csv").write_text(content)
    with pytest.raises(VesselError, match=message):
        list(read_file_list(directory / "list.csv"))


def test_the_users_columns_reach_the_results_as_text(tmp_path, retina):
    save_image(tmp_path / "a.png", retina)
    lines = ["file;status;=sphere", "a.png;=HYPERLINK(1);-1,5", "a.png;again;", "b.png;x;", ";y;"]
    (tmp_path / "list.csv").write_text("\n".join(lines))
    assert run_cli("segment", tmp_path / "list.csv", "-o", tmp_path / "out").returncode == 1
    assert [
        (r["status"], r["list_status"], r["'=sphere"]) for r in read_rows(tmp_path / "out")
    ] == [
        ("ok", "'=HYPERLINK(1)", "-1,5"),
        ("ok", "again", ""),
        ("failed", "x", ""),
        ("failed", "y", ""),
    ]


@given(st.sampled_from("=+-@\t\r"), st.text(st.characters(codec="utf-8")))
def test_no_cell_starts_a_formula(tmp_path_factory, sign, text):
    out, cell = tmp_path_factory.mktemp("table"), f"{sign}A1{text}"
    write_table(out / "results.csv", ["input", "note"], [{"input": cell, "note": cell}])
    assert read_rows(out) == [{"input": f"./{cell}", "note": f"'{cell}"}]
