"""Detection of the sheet, the header, the delimiter and the data rows."""

import pytest
import xlsxwriter

from tests.helpers import enroll
from tests.tables.helpers import list_outcomes, list_recorded_outcomes
from tests.tables.workbooks import write_workbook, write_xlsx_with_rows
from tsna_sdk import TableError
from tsna_sdk.tables import import_outcomes, import_roster
from tsna_sdk.tables.header import MAX_SCORED_CELLS
from tsna_sdk.tables.readers import limits

ENDLINE = [["id", "outcome"], [1, 5], [99, 6]]


def write_offset_sheets(path, **sheets):
    """Write a workbook whose tables start at cell B3."""
    with xlsxwriter.Workbook(path) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index + 2, 1, row)
    return path


def test_only_sheet_with_required_columns_is_read(enrolled, tmp_path):
    path = write_offset_sheets(
        tmp_path / "a.xlsx", empty=[], readme=[["Notes"], ["See the next sheet"]], endline=ENDLINE
    )
    assert [problem.rows for problem in import_outcomes(enrolled(), path).problems] == [(5,)]


def test_two_matching_sheets_are_refused(enrolled, tmp_path):
    path = write_offset_sheets(tmp_path / "a.xlsx", baseline=[["id", "outcome"], [1, 4]], endline=ENDLINE[:2])
    with pytest.raises(TableError, match="sheet="):
        import_outcomes(enrolled(), path)


def test_sheet_option_selects_sheet(enrolled, tmp_path):
    trial = enrolled([1])
    path = write_offset_sheets(tmp_path / "a.xlsx", baseline=[["id", "outcome"], [1, 4]], endline=ENDLINE[:2])
    import_outcomes(trial, path, sheet="Endline")
    assert list_outcomes(trial) == [5]


@pytest.mark.parametrize(
    "text",
    [
        "id,yield_kg\n1,1250.5\n2,-3\n3,7\n",
        "sep=;\r\n ID ;Yield KG\r\n001;1.250,5\r\n2.0;−3\r\n3;7\r\n;\r\n",
        'Endline, March 2025\n\nid,name,yield_kg\n1,a,"1,250.5"\n\nid,name,yield_kg\n2,b,(3)\n3,c,7\nTotal,,1254.5\n',
        "id|yield_kg\n#meta+id|#indicator\n1|1'250.5\n2|-3e0\n3|７\n",
        "hh_id,yield_kg\nHousehold ID,Maize harvested\n1,1250.5\n2,-3\n3,7",
        "id;note;yield_kg\r;;kg\r1;;1\u00a0250,5\r2;;-3\r3;;7\r",
        '"Timestamp","What is your participant ID?","Yield?"\n'
        '"2025/03/01 9:00:00 AM GMT+3","1","1250.5"\n'
        '"x","2","-3"\n"x","3","7"\n',
        "SubmissionDate,data-ident-id,data-harvest-yield_kg,meta-instanceID,KEY\n"
        '"Mar 1, 2025 9:00:00 AM",1,1250.5,uuid:a,uuid:a\nx,2,-3,uuid:b,uuid:b\nx,3,7,uuid:c,uuid:c\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_variants_give_same_outcomes(enrolled, write_csv, text, encoding):
    trial = enrolled(outcome="yield_kg")
    assert import_outcomes(trial, write_csv(text, encoding)).written
    assert list_recorded_outcomes(trial) == [1250.5, -3, 7]


@pytest.mark.parametrize(
    "text",
    [
        "Endline, March / id;y / 1;2,5 / 2;3,5",
        "Endline; March, north /  / id\ty / 1\t2,5 / 2\t3,5",
        "id;y;note / 1;2,5 / 2;3,5;late",
        "id,y,weight; kg / 1,2.5,4 / 2,3.5,4",
        "id,Crops; all,y / 1,maize;beans,2.5 / 2,rice,3.5",
        "id,y,note / 1,2.5,a;b / 2,3.5,c;d",
        "id;\"a, b\nc, d\";y / 1;it's;2,5 / 2;'x', 'y';3,5",
    ],
)
def test_delimiter_is_detected_despite_titles_and_decimal_commas(enrolled, write_csv, text):
    trial = enrolled([1, 2])
    assert import_outcomes(trial, write_csv(text), outcome="y").written
    assert list_outcomes(trial) == [2.5, 3.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("id,a,b\n1,2,3\n", "outcome=...: 'a', 'b'"),
        ("a,b,outcome\n1,2,3\n", "id="),
        ("id,outcome,outcome\n1,2,3\n", "outcome="),
        ("id,outcome\n1,3,5\n2,4\n3,4\n", "Row 2 has 3 cells"),
        ('id,outcome,note\n1,3,"open\n2,4,\n3,5,\n', "quotation mark"),
    ],
)
def test_ambiguous_table_error_names_cause(enrolled, write_csv, text, message):
    with pytest.raises(TableError, match=message):
        import_outcomes(enrolled(), write_csv(text))


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("id,name,document / H1,Ann,National ID / H2,Bo,Form 4", ["H1", "H2"]),
        ("ID;Name, Vorname / 100;Meier, Anna / 101;Roth, Jan", ["100", "101"]),
        ("id,n / a,3 / b,4 / Total:,7", ["a", "b"]),
        ("n,id,m / 1,a,3 / 2,b,4 / ,Total ,7", ["a", "b"]),
        ("brand,id / Total,S1 / Total,S2", ["S1", "S2"]),
        ("Roster for the north / id / a / b", ["a", "b"]),
        ("Project,Maize /  / id,village / a,x / b,y", ["a", "b"]),
    ],
)
def test_roster_skips_only_titles_and_totals(create_trial, write_csv, text, ids):
    assert [allocation.subject for allocation in import_roster(create_trial(), write_csv(text)).allocations] == ids


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,remark / P1,ok / P2,no ID / P3,dry", "id="),
        ("name,state / Ann,WA / Bo,ID / Cy,OR", "id="),
        ('id\tvillage / A1\tKisumu / A2\t" / A3\t" / A4\tBusia', "quotation mark"),
        ("id / 2.54712E+11", "rounded"),
        ("id / a / ---", "no letter or digit"),
    ],
)
def test_ambiguous_roster_is_refused(create_trial, write_csv, text, message):
    with pytest.raises(TableError, match=message):
        import_roster(create_trial(), write_csv(text))


@pytest.mark.parametrize(
    "text",
    [
        "Study ID,MAIZE / Season,long rains /  / plot id,variety / P1,a / P2,b / P3,c",
        "Trial ID,T7,Site,east,Design,RCBD / Owner,the station /  / plot_id,row / P1,1 / P2,1 / P3,2",
        "Project,maize / Contact,the station / plot_id,row / P1,1 / P2,1 / P3,2",
    ],
)
def test_preamble_is_not_header(create_trial, write_csv, text):
    assert [allocation.subject for allocation in import_roster(create_trial(), write_csv(text)).allocations] == [
        "P1",
        "P2",
        "P3",
    ]


def test_preamble_above_text_ids_requires_confirmation(create_trial, write_csv):
    with pytest.raises(TableError, match="Row 2: 'Site' is unlike"):
        import_roster(create_trial(), write_csv("Project ID,MZ-17 / Site,Kolda /  / plot,village / A,x / B,x / C,y"))


def test_trial_file_is_refused(create_trial):
    trial = create_trial()
    enroll(trial, 2)
    with pytest.raises(TableError, match="merge"):
        import_outcomes(trial, trial.path)


@pytest.mark.parametrize("text", ["HH-1\nHH-2\n", "ID-1\nID-2\n"])
def test_roster_without_header_is_refused(create_trial, write_csv, text):
    with pytest.raises(TableError, match="id="):
        import_roster(create_trial(), write_csv(text))


@pytest.mark.parametrize("name", ["outcome", "Outcome"])
def test_column_beyond_scored_cells_is_read(enrolled, write_csv, name):
    trial, filler_count = enrolled([1]), MAX_SCORED_CELLS + 5
    header = ",".join([*(f"q{index}" for index in range(filler_count)), "id", name])
    import_outcomes(trial, write_csv(f"Endline survey / {header} / {'7,' * filler_count}1,5"))
    assert list_outcomes(trial) == [5]


def test_xlsx_with_last_column_filled_is_not_padded(enrolled, tmp_path, monkeypatch):
    # Padding all 200 rows to column XFD would exceed this limit.
    monkeypatch.setattr(limits, "MAX_WORKBOOK_CELLS", 100 * 16_384)
    rows = (
        f'<row r="{number}"><c r="A{number}"><v>{number}</v></c><c r="B{number}"><v>5</v></c>'
        f'<c r="XFD{number}"><v>1</v></c></row>'
        for number in range(2, 202)
    )
    trial = enrolled([], budget=200)
    trial.allocate_roster(range(2, 202))
    assert import_outcomes(trial, write_xlsx_with_rows(tmp_path / "a.xlsx", "".join(rows))).new == 200


def test_xlsx_column_beyond_gap_is_read_if_used(enrolled, tmp_path):
    trial, gap = enrolled([1]), [None] * 600
    import_outcomes(trial, write_workbook(tmp_path / "a.xlsx", [["id", *gap, "outcome"], [1, *gap, 5]]))
    assert list_outcomes(trial) == [5]
