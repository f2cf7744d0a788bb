import bz2
import gzip
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal

from xnn_lib import read_table
from xnn_lib.errors import InputError
from xnn_lib.files import decompression

TABLE = pd.DataFrame(
    {
        "code": ["007", "010", "123", "456"],
        "city": ["Zürich", "São Paulo; centre", "None", "NA"],
        "price": [1234.5, 0.25, np.nan, -1234567.0],
        "count": [1, 20, 300, 4000],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", None, "2023-12-05"]).as_unit("us"),
        "paid": [True, False, True, False],
        "Churn": ["Yes", "No", "No", "Yes"],
    }
)


def format_csv(sep=",", **columns):
    return TABLE.assign(**columns).to_csv(index=False, sep=sep, lineterminator="\n")


CSV = format_csv()
DATE_FORMATS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"]
VARIANTS = {
    "clean": CSV,
    "tabs": format_csv("\t"),
    "pipes": format_csv("|"),
    "decimal commas": format_csv(";", price=["1234,5", "0,25", "", "-1234567,0"]),
    "thousands points": format_csv(
        ";", price=["1.234,5", "0,25", "?", "-1.234.567"], count=["1", "20", "300", "4.000"]
    ),
    "thousands commas": format_csv(
        price=["1,234.5", "0.25", "NA", "-1,234,567"], count=["1", "20", "300", "4,000"]
    ),
    "thousands spaces": format_csv(";", price=["1\u00a0234,5", "0,25", " ", "\u22121 234 567"]),
    "accounting format": format_csv(price=["$1,234.50", "$0.25", "#DIV/0!", "($1,234,567.00)"]),
    "other scripts' digits": format_csv(
        count=["１", "２０", "٣٠٠", "4000"],
        price=["１２３４．５", "٠.25", "", "-1234567"],
        day=["２０２４-01-31", "2024-02-01", "", "2023-12-05"],
    ),
    "exponents": format_csv(price=["1.2345E+03", "2.5e-1", "n/a", "-1.234567e6"]),
    "utf-8 with a BOM": CSV.encode("utf-8-sig"),
    "utf-16": format_csv("\t").encode("utf-16"),
    "windows-1252": CSV.encode("cp1252"),
    "combining accents": CSV.replace("ü", "u\u0308"),
    "windows line endings": CSV.replace("\n", "\r\n"),
    "old mac line endings": CSV.replace("\n", "\r"),
    "title rows": 'Churn\n"Exported, by hand",today\n\n' + CSV,
    "padded title": "Churn,,,,,,\n,,,,,,\n" + CSV,
    "separator line": "sep=;\n" + format_csv(";"),
    "empty rows": CSV.replace("\n010", "\n\n,,,,,,\n  \n010") + ",,,,,,\n",
    "totals": CSV + "Total,,5,4321,,,\n",
    "units": CSV.replace("Churn\n", "Churn\n,,EUR,(m2),,,\n"),
    "dashes for units": CSV.replace("Churn\n", "Churn\n,,-,-,,,\n"),
    "descriptions": CSV.replace("Churn\n", "Churn\nCode,Where?,Cost,Items,When?,Paid?,Left?\n"),
    "concatenated files": CSV.replace("\n123", "\n\ufeff" + CSV.split("\n")[0] + "\n123"),
    "padded header": CSV.replace("city", " city ").replace("Churn", "CHURN "),
    "spaces after commas": CSV.replace(",", ", "),
    "trailing commas": CSV.replace("\n", ",\n"),
    "trailing commas in rows only": CSV.replace("\n", ",\n").replace("Churn,", "Churn"),
    "cased values": format_csv(
        paid=["TRUE", "false", "True", "FALSE"], Churn=["Yes", "No", "NO", "yes."]
    ),
    **{
        f"dates as {date_format}": format_csv(day=TABLE["day"].dt.strftime(date_format))
        for date_format in [*DATE_FORMATS, "%m/%d/%y %I:%M %p"]
    },
}
SURVEY_ROWS = "Why?," * 6 + "Left?\n" + '"{""Id"":1}",' * 6 + "{}\n"
POLISH_CSV = "miasto,n\nŁódź,1\n"


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_content


@pytest.fixture
def read_column(write_file):
    def read_cells(cells, name="x"):
        rows = "".join(f"{cell};{i}\n" for i, cell in enumerate(cells))
        return read_table(write_file(f"{name};k\n{rows}"))[name].tolist()

    return read_cells


@pytest.mark.parametrize("name", VARIANTS)
def test_read_table_parses_csv_variant(name, write_file):
    assert_frame_equal(read_table(write_file(VARIANTS[name]), "Churn"), TABLE)


@pytest.mark.parametrize("name", VARIANTS)
def test_read_table_finds_header_without_target(name, write_file):
    assert read_table(write_file(VARIANTS[name])).shape == TABLE.shape


@pytest.mark.parametrize("name, compression", [("[a] b.CSV.GZ", gzip), ("t.txt.bz2", bz2)])
def test_read_table_decompresses_file(name, compression, write_file):
    path = write_file(compression.compress(CSV.encode()), name)
    assert_frame_equal(read_table(path, "Churn"), TABLE)


def test_read_table_extracts_zip_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("directory/table.csv", CSV)
    assert_frame_equal(read_table(tmp_path / "table.zip", "Churn"), TABLE)


def test_read_table_reads_parquet(tmp_path):
    TABLE.to_parquet(tmp_path / "table.Parquet")
    assert_frame_equal(read_table(tmp_path / "table.Parquet", "Churn"), TABLE)


def test_read_table_locates_table_in_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx", engine="xlsxwriter") as writer:
        pd.DataFrame({"Notes": ["read me"]}).to_excel(writer, sheet_name="About")
        TABLE.to_excel(writer, sheet_name="Data", startrow=2, startcol=1, index=False)
        writer.sheets["Data"].write(0, 0, "A title")
    assert_frame_equal(read_table(tmp_path / "table.xlsx", "Churn"), TABLE)


@pytest.mark.parametrize(
    "content, option, style, expected",
    [
        ("x,y\n01/02/2024,1\n03/04/2024,2\n", "dates", "dmy", pd.Timestamp("2024-02-01")),
        ("x;y\n1.234;1\n2.500;2\n", "decimal", ",", 1234),
        ("x\ty\n1,234\t1\n2,500\t2\n", "decimal", ",", 1.234),
    ],
)
def test_read_table_needs_option_for_ambiguous_column(content, option, style, expected, write_file):
    with pytest.raises(InputError, match=f"'x' is ambiguous.*--{option}"):
        read_table(write_file(content))
    assert read_table(write_file(content), **{option: style})["x"][0] == expected


def test_read_table_resolves_ambiguity_from_other_column(write_file):
    table = read_table(write_file("a;b;c;d\n1.234;0,5;01/02/2024;13/02/2024\n"))
    assert table.iloc[0].tolist()[:3] == [1234, 0.5, pd.Timestamp("2024-02-01")]


@pytest.mark.parametrize(
    "footer, row_count", [("Total,5", 2), ("Total,4", 3), ("Total,5\nAverage,2.5", 2)]
)
def test_read_table_drops_total_only_if_it_is_the_sum(footer, row_count, write_file):
    assert len(read_table(write_file(f"firm,sales\nShell,2\nBP,3\n{footer}\n"))) == row_count


@pytest.mark.parametrize(
    "row", ["A7,,", "A7,-,-", ",NA,?", ",,3", "north,none yet,", "north,a,b", ",1e-5,inf"]
)
def test_read_table_does_not_mistake_first_row_for_units(row, write_file):
    table = read_table(write_file(f"region,x,y\n{row}\nnorth,1,2\nsouth,3,4\n"))
    assert len(table) == 3
    assert table.attrs["notes"] == []


def test_read_table_fills_rows_of_merged_cell(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range("B2:B3", "region")
        sheet.merge_range("C2:D2", "sales")
        sheet.merge_range("E2:E3", "Churn")
        sheet.write_row("C3", ["spring", "autumn"])
        sheet.merge_range("B4:B5", "north")
        sheet.merge_range("B6:B9", "south")
        for i in range(3):
            sheet.write_row(3 + i, 2, [i, 10 * i, "yes"])
    assert read_table(tmp_path / "t.xlsx", "Churn").to_dict("list") == {
        "region": ["north", "north", "south"],
        "spring": [0, 1, 2],
        "autumn": [0, 10, 20],
        "Churn": ["yes"] * 3,
    }


def test_read_table_reports_locked_file(write_file, monkeypatch):
    def raise_permission_error(path):
        raise PermissionError

    monkeypatch.setattr(decompression, "decompress_file", raise_permission_error)
    with pytest.raises(InputError, match="open in another program"):
        read_table(write_file(CSV))


def test_read_table_keeps_codes_as_text(write_file):
    rows = (f"{'V57' if i == 3 else 400 + i},{10**17 + i},,{'aA'[i % 2]}\n" for i in range(60))
    table = read_table(write_file("diagnosis,card,empty,case\n" + "".join(rows)))
    assert table.iloc[1].fillna("missing").tolist() == ["401", "100000000000000001", "missing", "A"]


@pytest.mark.parametrize(
    "content, name, message",
    [
        ("", "t.csv", "empty"),
        ("a,Churn\n", "t.csv", "no rows"),
        ("a,Chrun\n1,2\n", "t.csv", "Did you mean 'Chrun'"),
        ("a,a,Churn\n1,2,3\n", "t.csv", "More than one column is named 'a'"),
        ("a,Churn\n1,2\n1,2,3\n", "t.csv", "row 2 has more fields"),
        ("a,Churn\n1,2\n1,2,3,4,5\n", "t.csv", "line 3"),
        ('a,Churn\n1,2\n"1,2\n', "t.csv", "quotes"),
        (
            "a,Churn\n" + "".join(f"{i},1\n" for i in range(40)) + "about 3,1\n",
            "t.csv",
            "'a' holds numbers.*row 41.*'about 3'",
        ),
        (CSV, "t.xlsx", "wrong extension"),
        (CSV, "t.parquet", "wrong extension"),
        (gzip.compress(CSV.encode())[:-20], "t.csv.gz", "damaged"),
        (CSV, "t.docx", "must end in"),
    ],
)
def test_read_table_rejects_invalid_file(content, name, message, write_file):
    with pytest.raises(InputError, match=message):
        read_table(write_file(content, name), "Churn")


def test_read_table_needs_sheet_if_two_have_target(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="xlsxwriter") as workbook:
        TABLE.to_excel(workbook, sheet_name="2023", index=False)
        TABLE[:2].to_excel(workbook, sheet_name="2024", index=False)
    with pytest.raises(InputError, match="'2023', '2024'.*--sheet"):
        read_table(tmp_path / "t.xlsx", "Churn")
    assert len(read_table(tmp_path / "t.xlsx", "Churn", sheet="2024")) == 2


@pytest.mark.parametrize(
    "limit, unit", [("ROW_COUNT", "rows"), ("COLUMN_COUNT", "columns"), ("FILE_BYTES", "bytes")]
)
def test_read_table_rejects_file_over_limit(limit, unit, write_file, monkeypatch):
    monkeypatch.setattr(decompression, f"MAX_{limit}", 3)
    content = gzip.compress((CSV + "1,2,3,4,5,6,7\n" * 200).encode())
    with pytest.raises(InputError, match=f"limit of 3 {unit}"):
        read_table(write_file(content, "t.csv.gz"))


@pytest.mark.parametrize(
    "template", ["€{}", "USD {}", "{} EUR", "{} zł", "{} yrs", "{}kg", "R$ {}", "{} m²", "{} km/h"]
)
def test_read_table_parses_numbers_with_unit(template, read_column):
    expected = [i + 0.25 for i in range(30)]
    assert read_column(map(template.format, expected)) == expected


@pytest.mark.parametrize(
    "cells, expected",
    [
        (["2%", "2.3 %", "-0.5%", "0", "0.25"], [0.02, 0.023, -0.005, 0, 0.25]),
        (["0:23", "15:17", "100:00", "-0:01"], [1380, 55_020, 360_000, -60]),
        (["1 day, 0:00:01.5", "0 days 02:00:00", "12:00:00 AM"], [86_401.5, 7200, 0]),
        (["07", *range(10, 40)], [7, *range(10, 40)]),
        (["01234", *map(str, range(10000, 10030))], ["01234", *map(str, range(10000, 10030))]),
        (["36 months", "60 months"], ["36 months", "60 months"]),
        (["2001-02", "2002-03"], ["2001-02", "2002-03"]),
        (["$ 25.50-", "$ -", "$ 3"], [-25.5, 0, 3]),
        (["≥45", "<45"], ["≥45", "<45"]),
    ],
)
def test_read_table_parses_column(cells, expected, read_column):
    assert read_column(cells) == expected


def test_read_table_parses_months(read_column):
    expected = list(map(pd.Timestamp, ["2024-03", "2023-12", "2020-01", "2021-02"]))
    assert read_column(["2024-03", "2023/12", "Jan 2020", "02/2021"]) == expected


@pytest.mark.parametrize(
    "cells, message",
    [
        ([*(f"{i}%" for i in range(30)), "15"], "row 31 has '15'"),
        ([*(f"{i}k" for i in range(30)), "800"], "row 31 has '800'"),
        ([*(f"${i}" for i in range(30)), "€5"], "row 31 has '€5'"),
        ([*(f"1:{i}:00" for i in range(10, 40)), "59:10"], "'59:10' could be minutes and seconds"),
        ([*range(40), *["ask", "refused", "tbc", "lots", "few"] * 2], "row 41 has 'ask'"),
        ([f"22/11/{day:02}" for day in range(1, 31)], "start with the year"),
        (["14-May-78", "29-Dec-60"], "century.*1960 or 2060"),
    ],
)
def test_read_table_rejects_inconsistent_column(cells, message, read_column):
    with pytest.raises(InputError, match=message):
        read_column(cells)


def test_read_table_keeps_birth_dates_in_past(read_column):
    dates = read_column(["14-May-78", "29-Dec-40", "01-Jan-05"], "DateOfBirth")
    assert [date.year for date in dates] == [1978, 1940, 2005]


@pytest.mark.parametrize(
    "number_format, cells, expected",
    [
        ("0%", [0.5, 0.25], [0.5, 0.25]),
        ("[h]:mm:ss", [0.5, 1.25], [43_200, 108_000]),
        ("hh:mm", [0.5, 0.25], [43_200, 21_600]),
    ],
)
def test_read_table_converts_formatted_excel_cells(number_format, cells, expected, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        cell_format = workbook.add_format({"num_format": number_format})
        workbook.add_worksheet().write_column(0, 0, ["x", *cells], cell_format)
    assert read_table(tmp_path / "t.xlsx")["x"].tolist() == expected


@pytest.mark.parametrize(
    "content, note",
    [
        (CSV + ",,,,,,\nNotes,,,,,,\nSource: ours,,,,,,\n", "2 line(s) of notes"),
        (CSV + "Total,,5,4321,,,\n* Rounded, except in 2020\n", "1 line(s) of notes"),
        (CSV + "\nPrepared by the board\n", "1 line(s) of notes"),
        (CSV.replace("Churn\n", f"Churn\n{SURVEY_ROWS}"), "2 row(s)"),
    ],
)
def test_read_table_drops_non_data_rows_with_note(content, note, write_file):
    table = read_table(write_file(content), "Churn")
    assert_frame_equal(table, TABLE)
    assert table.attrs["notes"][0].startswith(note)


def test_read_table_keeps_last_row_with_only_name(write_file):
    assert len(read_table(write_file("who,x\nAda Byron,1\nMary Ann Evans,2\nJo March,\n"))) == 3


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "rows, message",
    [
        ('1,a,"call back\n2,b,fine\n3,c,32" screen\n4,d,fine\n', "quote on line 3 .* line 5"),
        ('1,"a,x\n2,b",y\n', "quote on line 3 .* line 4"),
        ('1,a,"call back\n2,b,fine\n', "quote on line 3 is never closed"),
        ("1,a,\n\n2,b\n3,c,d\n", "Line 5 has fewer fields"),
        ('1,a,"two\nlines"\n2,b\n', "Line 5 has fewer fields"),
    ],
)
def test_read_table_names_line_of_malformed_row(rows, message, line_ending, write_file):
    with pytest.raises(InputError, match=message):
        read_table(write_file(f"n,Churn,note\n0,z,ok\n{rows}".replace("\n", line_ending)), "Churn")


def test_read_table_accepts_multiline_cell(write_file):
    table = read_table(write_file('n,note\n1,"Called, no answer\nAgain, twice, today"\n2,\n'))
    assert table["note"][0].count("\n") == 1
    assert len(table) == 2


def test_read_table_uses_requested_encoding(write_file):
    table = read_table(write_file(POLISH_CSV.encode("cp1250")), encoding="cp1250")
    assert table["miasto"][0] == "Łódź"


def test_read_table_notes_only_guessed_encoding(write_file):
    (note,) = read_table(write_file(POLISH_CSV.encode("cp1250"))).attrs["notes"]
    assert "Windows-1252, which gives '£ódŸ'" in note
    assert read_table(write_file(POLISH_CSV)).attrs["notes"] == []


@pytest.mark.parametrize("encoding", ["utf-8", "unknown"])
def test_read_table_rejects_wrong_encoding(encoding, write_file):
    with pytest.raises(InputError, match=f"cannot be read as '{encoding}'"):
        read_table(write_file(POLISH_CSV.encode("cp1250")), encoding=encoding)


def test_read_table_detects_format_from_content(write_file, tmp_path):
    TABLE.to_excel(tmp_path / "t.xlsx", index=False, engine="xlsxwriter")
    for content, name in [(CSV, "t.xls"), ((tmp_path / "t.xlsx").read_bytes(), "t.csv")]:
        assert_frame_equal(read_table(write_file(content, name), "Churn"), TABLE)


def test_read_table_decompresses_large_archive_in_two_passes(write_file, monkeypatch):
    monkeypatch.setattr(decompression, "MAX_SINGLE_PASS_BYTES", 50)
    assert_frame_equal(read_table(write_file(gzip.compress(CSV.encode()), "t.csv.gz")), TABLE)


def test_read_table_rejects_oversized_archive_in_bounded_memory(write_file, monkeypatch):
    monkeypatch.setattr(decompression, "MAX_SINGLE_PASS_BYTES", 50)
    monkeypatch.setattr(decompression, "MAX_FILE_BYTES", 60_000_000)
    path = write_file(gzip.compress(bytes(70_000_000), 1), "t.csv.gz")
    tracemalloc.start()
    with pytest.raises(InputError, match="limit"):
        read_table(path)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 20_000_000
