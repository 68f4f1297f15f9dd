"""Our reading of a sheet's XML, beside openpyxl's and on what other programs write."""

import datetime
import io
import zipfile

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from pluralign import UserError
from pluralign.data.cells import Fault
from pluralign.data.file_formats import Book
from pluralign.data.tables import read_table

MOMENTS = st.datetimes(datetime.datetime(1950, 1, 1), datetime.datetime(2100, 1, 1)).map(
    lambda moment: moment.replace(microsecond=0)
)
VALUES = (
    st.text("ab01 <&>\"'\n\t_é茶😀", min_size=1, max_size=8)
    | st.integers(-(10**12), 10**12)
    | st.floats(-1e30, 1e30)
    | st.booleans()
    | MOMENTS
    | MOMENTS.map(datetime.datetime.date)
    | MOMENTS.map(datetime.datetime.time)
)


def written(cells, **options):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd hh:mm", **options}) as book:
        sheet = book.add_worksheet()
        for place, value in sorted(cells.items()):
            sheet.write(*place, value)
    return file


def filled(rows):
    return {(place, k): value for place, cells in rows for k, value in enumerate(cells) if value is not None}


@given(st.dictionaries(st.tuples(st.integers(0, 9), st.integers(0, 30)), VALUES), st.booleans(), st.booleans())
def test_cells_are_those_that_openpyxl_reads(cells, inline, mac):
    file = written(cells, constant_memory=inline, date_1904=mac)
    theirs = filled(enumerate(openpyxl.load_workbook(file).active.values, 1))
    dated = (datetime.date, datetime.time)
    theirs = {at: str(v).removesuffix(" 00:00:00") if isinstance(v, dated) else v for at, v in theirs.items()}
    assert len(theirs) == len(cells)
    assert repr(filled(Book(file, "mine").rows("Sheet1"))) == repr(theirs)


@pytest.mark.parametrize("inline", [False, True])
def test_rows_and_strings_that_span_many_blocks(inline):
    cells = {(row, k): f"{row} {k} " * (30 if row != 700 else 4000) for row in range(1500) for k in range(12)}
    found = filled(Book(written(cells, constant_memory=inline), "mine").rows("Sheet1"))
    assert found == {(row + 1, k): text for (row, k), text in cells.items()}


def with_sheet(rows, end="</x:sheetData></x:worksheet>"):
    start = '<x:worksheet xmlns:x="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><x:sheetData>'
    rows = rows.replace("<", "<x:").replace("<x:/", "</x:")
    with zipfile.ZipFile(written({})) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, start + rows + end if name.endswith("sheet1.xml") else old.read(name))
    return file


@pytest.mark.parametrize(
    "cell, value",
    [
        ('<c t="inlineStr"><is><r><rPr><b/></rPr><t>Te</t></r><r><t>a?</t></r></is></c>', "Tea?"),
        ('<c t="inlineStr"><is><t>茶</t><rPh sb="0" eb="1"><t>チャ</t></rPh></is></c>', "茶"),
        ('<c t="inlineStr"><is><t>a_x000D_\nb _x005F_x000D_</t></is></c>', "a\nb _x000D_"),
        ('<c t="str"><f>A1</f><v>Yes</v></c>', "Yes"),
        ('<c t="str"><f>""</f><v/></c>', None),
        ("<c><f>1+1</f><v>2</v></c>", 2),
        ('<c><f t="shared" si="0"/></c>', Fault("a formula without its value; open and save the workbook")),
        ('<c t="d"><v>2024-05-01T00:00:00Z</v></c>', "2024-05-01"),
        ("<c><v>1E-3</v></c>", 0.001),
    ],
)
def test_a_cell_with_no_address_and_a_prefix_to_each_tag(cell, value):
    assert list(Book(with_sheet(f"<row/><row><c/>{cell}</row>"), "mine").rows("Sheet1")) == [
        (1, []),
        (2, [None, value]),
    ]


@pytest.mark.parametrize(
    "file, cause",
    [
        (lambda: with_sheet('<row r="2"/><row r="2"/>'), "row 2 of the sheet Sheet1 comes after row 2"),
        (lambda: with_sheet('<row><c r="B1"/><c r="A1"/></row>'), "the cell A1 of the sheet Sheet1 is out of order"),
        (lambda: with_sheet('<row r="99000000"/>'), "past the limit of 10,000,000"),
        (lambda: with_sheet("<row><c><v>1</v></c></row>" * 60, end=""), "cannot be read as xlsx"),
    ],
)
def test_a_damaged_sheet_is_refused(tmp_path, file, cause):
    (tmp_path / "mine.xlsx").write_bytes(file().getvalue())
    with pytest.raises(UserError, match=cause):
        read_table(tmp_path / "mine.xlsx")
