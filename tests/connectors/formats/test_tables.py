"""However people save a table, it gives the clean file's verdicts, or a message that names the doubt."""

import re

import pytest
from stream_ocsvm_connectors.formats import source

from tests.connectors.samples import SPIKE, json_lines, readings, table

RECORDS = readings()
CSV = table(RECORDS)
HEADER, BODY = CSV.split("\n", 1)
ROWS = BODY.splitlines(keepends=True)
NUMBERS = [{"cpu": record["cpu"], "load": record["load"]} for record in RECORDS]
VMSTAT_BANNER = "procs ---cpu--- -system-\n cpu   load\n"


def in_pages(top, rows):
    return "".join(top + "".join(rows[start : start + 23]) for start in range(0, len(rows), 23))


SAME = {
    "csv": CSV,
    "tabs": table(RECORDS, "\t"),
    "semicolons": table(RECORDS, ";"),
    "bars": table(RECORDS, "|"),
    "spaces": table(RECORDS, "   "),
    "spaces with a gap in the time": table(RECORDS, " ").replace("T", " "),
    "a space after each comma": table(RECORDS, ", "),
    "no header": BODY,
    "bare pairs": table(NUMBERS, " ", header=False),
    "byte-order mark": "\ufeff" + CSV,
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "no last line break": CSV.rstrip(),
    "quoted cells": re.sub(r"[^,\n]+", r'"\g<0>"', CSV),
    "a line break in a cell": table([record | {"note": '"a, ""b""\nc"'} for record in RECORDS]),
    "decimal commas": table(RECORDS, ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CSV),
    "empty rows": "\n" + CSV.replace("\n", "\n\n,,\n", 30),
    "a title": "Readings for May 2024\n\n" + CSV,
    "a padded title": "Readings,,\n,,\n" + CSV,
    "comments": "# exported 2024-05-02, by hand\n" + CSV + "# end\n",
    "a row of totals": CSV + "Total,16000,800\n",
    "an unnamed first column": CSV.removeprefix("time"),
    "row numbers from pandas": f",{HEADER}\n" + "".join(f"{2 * at},{row}" for at, row in enumerate(ROWS, 70)),
    "Markdown": re.sub(r"(?m)^.+", r"|\g<0>|", f"{HEADER}\n---,--:,--:\n{BODY}".replace(",", "|")),
    "psql": f"{HEADER}\n------+-----+----\n{BODY}".replace(",", " | "),
    "trailing delimiters": CSV.replace("\n", ",\n"),
    "a separator hint": "sep=;\n" + table(RECORDS, ";"),
    "joined files": in_pages(f"\ufeff{HEADER}\n", ROWS),
    "joined files in two column orders": table(RECORDS[:200])
    + table([dict(reversed(record.items())) for record in RECORDS[200:]]),
    "vmstat": in_pages(VMSTAT_BANNER, [f" {record['cpu']:6} {record['load']:5}\n" for record in RECORDS]),
    "JSON with a byte-order mark and CRLF": "\ufeff" + json_lines(RECORDS).replace("\n", "\r\n\r\n"),
    "JSON with quoted numbers": json_lines([{name: str(value) for name, value in one.items()} for one in RECORDS]),
    "JSON after a greeting": "Starting exporter v2\n" + json_lines(RECORDS),
    "Telegraf": json_lines(
        [
            {"fields": numbers, "name": "system", "tags": {"host": "web"}, "timestamp": 1714521600 + 60 * minute}
            for minute, numbers in enumerate(NUMBERS)
        ]
    ),
}


@pytest.fixture
def verdicts(run):
    return lambda text, *flags: run("watch", "--emit", "all", *flags, stdin=text).verdicts


@pytest.mark.parametrize("form", SAME)
def test_the_form_does_not_change_the_verdicts(verdicts, monkeypatch, form):
    clean = verdicts(json_lines(RECORDS))
    flags = ("--views", "value") if form == "Telegraf" else ()  # or else telemetry gets the metrics preset
    assert verdicts(SAME[form], *flags) == clean
    monkeypatch.setattr(source, "BLOCK", 397)  # cuts lines, line breaks and quoted cells in two
    assert verdicts(SAME[form], *flags) == clean


def test_a_first_row_with_an_empty_cell_keeps_its_column(verdicts):
    records = [RECORDS[0] | {"load": None}, *RECORDS[1:]]
    for header in (True, False):
        assert verdicts(table(records, header=header).replace("None", "")) == verdicts(json_lines(records))


def test_a_word_in_the_first_row_does_not_cost_its_column(run):
    records = [record | {"host": "7" if number % 9 == 3 else "web"} for number, record in enumerate(RECORDS)]
    records[0]["cpu"] = "#DIV/0!"
    result = run("watch", stdin=table(records))
    assert SPIKE + 1 in result.lines
    assert re.findall("New numeric field '(.*)'", result.err) == ["cpu"]


@pytest.mark.parametrize("spelling", [r"(\1)", r"\1-"])
@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("level", [36, 40, 400])  # a few, half or all are negative
def test_negatives_may_be_written_as_in_accounts(verdicts, spelling, mark, level):
    records = [record | {"cpu": round(record["cpu"] - level, 2)} for record in NUMBERS]
    text = re.sub(r"-([\d.]+)", spelling, table(records, ";")).replace(".", mark)
    assert verdicts(text) == verdicts(json_lines(records))


def test_booleans_are_ones_and_zeros(verdicts):
    flags = [record | {"up": record["cpu"] > 40} for record in RECORDS]
    clean = verdicts(json_lines([record | {"up": int(record["up"])} for record in flags]))
    assert verdicts(json_lines(flags)) == verdicts(table(flags)) == clean != verdicts(CSV)


def test_nested_fields_go_by_dotted_name(run):
    result = run("watch", "--key", "tags.host", "--fields", "fields.cpu", stdin=SAME["Telegraf"])
    alert = result.events[result.lines.index(SPIKE)]
    assert (alert["key"], alert["because"][0]["feature"]) == ("web", "fields.cpu")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_must_be_named(run, verdicts, encoding):
    data = CSV.replace("cpu", "cpu °C").encode(encoding)
    assert "--encoding" in run("watch", stdin=data, code=1).err
    assert verdicts(data, "--encoding", encoding) == verdicts(CSV)


def test_a_comma_that_could_mean_two_things_is_refused_until_told(run):
    text = "a;b\n" + "1,234;5\n" * 300 + "9,876;5\n"
    assert re.search("Line 2: in '1,234'.*--decimal", run("watch", stdin=text, code=1).err)
    assert run("watch", "--decimal", ",", stdin=text).events[0]["record"]["a"] == 9.876
    assert run("watch", "--decimal", ".", stdin=text).events[0]["record"]["a"] == 9876


def test_a_later_row_settles_what_a_comma_means(run):
    assert run("watch", stdin="a;b\n" + "1,234;5\n" * 300 + "9,5;5\n").events[0]["because"][0]["expected"] < 2


def test_unquoted_decimal_commas_between_commas_are_refused(run):
    assert "decimal comma" in run("watch", stdin=CSV.replace(".", ","), code=1).err


def test_flags_override_what_is_detected(run, verdicts):
    numbered = table(NUMBERS, "~").replace("cpu~load", "10~20")
    assert verdicts("1\n2\n" + numbered, "--skip-lines", 2, "--delimiter", "~", "--header") == verdicts(CSV)
    assert "Line 1: " in run("watch", "--format", "json", stdin=CSV, code=1).err


def test_columns_of_one_name_stay_apart(run):
    assert "Watching 'x', 'x_2'" in run("watch", stdin="x,x\n1,2\n").err


@pytest.mark.parametrize("spelling", ["{} %", "{}%", "{}ms", "{} MiB", "{}°C", "{} m/s", "${}", "{} €"])
@pytest.mark.parametrize("mark", ".,")
def test_a_column_with_one_unit_is_numbers(verdicts, spelling, mark):
    records = [record | {name: spelling.format(record[name]) for name in ("cpu", "load")} for record in RECORDS]
    assert verdicts(table(records, ";").replace(".", mark), "--strict") == verdicts(CSV)


def test_nvidia_smi_needs_no_preparation(run):
    header = "timestamp, index, utilization.gpu [%], memory.used [MiB]\n"
    result = run("watch", "--strict", stdin=header + "2024/05/01 10:00:00.250, 0, 22 %, 841 MiB\n")
    assert "Watching 'index', 'memory.used [MiB]', 'utilization.gpu [%]'. Time: 'timestamp'" in result.err


@pytest.mark.parametrize("row", [3, 300])
@pytest.mark.parametrize(("unit", "odd", "other"), [("MiB", "9000 KiB", "'KiB'"), ("K", "900", "none")])
def test_mixed_units_are_named_and_never_compared(run, row, unit, odd, other):
    records = [record | {"cpu": f"{record['cpu']} {unit}"} for record in RECORDS]
    records[row]["cpu"] = odd
    result = run("watch", stdin=table(records))
    assert f"'cpu' mixes the units {unit!r} and {other}" in result.err
    assert row + 2 not in result.lines


@pytest.mark.parametrize(
    ("dates", "flags", "days"),
    [
        (["2024-05-01", "2024-05-03"], [], ["2024-05-01", "2024-05-03"]),
        (["01.05.2024", "03.05.2024"], [], ["2024-05-01", "2024-05-03"]),
        (["01/05/2024", "03/05/2024"], ["--time-format", "day-first"], ["2024-05-01", "2024-05-03"]),
        (["01/05/2024", "03/05/2024"], [], ["2000-01-01"] * 2),
        (["2024-05-01", "2024-05-03"], ["--time-format", "%H:%M:%S"], ["1900-01-01"] * 2),
    ],
)
def test_a_date_and_a_clock_time_in_two_columns_are_one_time(run, dates, flags, days):
    text = f"Date;Time;cpu\n{dates[0]};10:00:00;1,5\n{dates[1]};12:00:00;2,5\n"
    result = run("watch", "--window", "1h", "--emit", "all", *flags, stdin=text)
    times = [event["time"] for event in result.events if event["record"]["count"]]
    assert times == [f"{days[0]}T10:00:00Z", f"{days[1]}T12:00:00Z"]
    assert ("only the time of day is read" in result.err) == (days[0] == "2000-01-01")


def test_row_numbers_are_watched_if_they_are_asked_for(run):
    assert "Watching 'column_1'" in run("watch", "--fields", "column_1", stdin=SAME["row numbers from pandas"]).err


def test_names_and_ids_that_start_with_a_digit_are_not_quantities(run):
    assert "Watching '1m', '5m'." in run("watch", stdin="1m,5m\n0.1,0.2\n0.3,0.2\n").err
    assert "Watching 'n'." in run("watch", stdin="id,class,n\n12ab,2xx,1\n34ab,5xx,2\n").err
    assert run("watch", "--key", "rack", "--emit", "all", stdin="rack,n\n12A,1\n").events[0]["key"] == "12A"


@pytest.mark.parametrize("half_of_day", ["", " AM"])
def test_sar_needs_no_preparation(run, verdicts, half_of_day):
    lines = ["Linux 6.1.0 (web) \t05/01/2024 \t_x86_64_\t(4 CPU)"]
    for index, record in enumerate(RECORDS):
        time = f"{9 + index // 3600:02}:{index // 60:02}:{index % 60:02}{half_of_day}"
        lines += ["", f"{time}     CPU     %user     %wait"] * (index % 23 == 0)
        lines.append(f"{time}     all  {record['cpu']:8}  {record['load']:8}")
    text = "\n".join([*lines, "Average:     all     40.00     2.00", ""])
    result = run("watch", "--strict", "--emit", "all", "--close-after", "1m", stdin=text)
    assert "Time: 'time'" in result.err
    assert result.verdicts == verdicts(CSV)


def test_too_many_columns_are_refused_before_any_row_is_judged(run):
    text = table([{f"f{column}": row for column in range(1100)} for row in range(3)])
    refusal = run("watch", stdin=text, code=1).err
    assert "1,100 numeric columns" in refusal
    assert "Skipped" not in refusal
    assert "3 records" in run("watch", "--fields", "f1*", stdin=text).err


@pytest.mark.parametrize("delimiter", ",\t ")
def test_a_table_with_no_number_can_be_watched_for_its_names(run, delimiter):
    records = [{"time": record["time"], "level": "info"} for record in RECORDS]
    records[SPIKE - 1]["level"] = "fatal"
    assert run("watch", "--categories", "level", stdin=table(records, delimiter)).lines == [SPIKE + 1]


def test_the_header_of_influxdb_is_below_its_annotations(run):
    head = (
        "#group,false,false,true,true,false,false,true,true,true\n"
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string\n"
        "#default,_result,,,,,,,,\n"
        ",result,table,_start,_stop,_time,_value,_field,_measurement,host\n"
    )
    rows = "".join(
        f",,{table},2024-05-01T00:00:00Z,2024-05-02T00:00:00Z,2024-05-01T00:{n:02}:00Z,{n % 7}.5,used,mem,{host}\n"
        for table, host in enumerate("ab")
        for n in range(30)
    )
    result = run("watch", "--strict", "--emit", "all", "--key", "host", "--fields", "_value", stdin=head + rows)
    assert [(event["key"], event["time"]) for event in result.events[29:31]] == [
        ("a", "2024-05-01T00:29:00Z"),
        ("b", "2024-05-01T00:00:00Z"),
    ]
    assert "--key host" in run("watch", stdin=head + rows).err


DOCKER_STATS = (
    "CONTAINER ID   NAME   CPU %   MEM USAGE / LIMIT   MEM %   NET I/O     BLOCK I/O   PIDS\n"
    "b95a83497c91   web    0.28%   5.6MiB / 1.9GiB     0.28%   916B / 0B   147kB / 0B  9\n"
    "67b2525d8ad1   db     0.00%   1.7MiB / 1.9GiB     0.09%   2kB / 0B    4MB / 0B    2\n"
)


def test_a_header_that_cannot_be_matched_to_its_rows_stops_the_run_with_advice_that_works(run):
    assert "write JSON or CSV, or add --no-header" in run("watch", stdin=DOCKER_STATS * 5, code=1).err
    for flags in (["--no-header"], ["--fields", "column_3"]):
        assert "10 records" in run("watch", "--strict", *flags, stdin=DOCKER_STATS * 5).err


def pidstat(second, processes=1, more=""):
    clock = f"07:00:{second:02}"
    return (
        f"\n{clock} UID PID %usr %system %guest %wait %CPU CPU Command\n"
        + f"{clock} 0 12 1.00 0.00 0.00 0.00 1.00 1 nginx\n" * processes
        + f"\n{clock} UID PID minflt/s majflt/s VSZ RSS %MEM{more} Command\n"
        + f"{clock} 0 12 4.00 0.00 9000 700 0.10{more and ' 1'} nginx\n" * processes
    )


IOSTAT = (
    "avg-cpu: %user %nice %system %iowait %steal %idle\n 1.0 0.0 0.5 0.1 0.0 98.4\n\n"
    "Device tps kB_read/s kB_wrtn/s kB_dscd/s kB_read kB_wrtn kB_dscd\nsda 1.5 2.0 3.0 0.0 20 30 0\n"
    "sdb 1.5 2.0 3.0 0.0 20 30 0\n\n"
)


@pytest.mark.parametrize(
    "text",
    [pidstat(1), pidstat(1) + pidstat(2), pidstat(1, 200) + pidstat(2, 200), pidstat(1, more=" x") * 3, IOSTAT * 3],
    ids=["once", "twice", "long", "of one width", "iostat"],
)
def test_tables_that_take_turns_stop_the_run_with_one_message(run, text):
    result = run("watch", stdin="Linux 6.1.0 (web-1) 05/01/24 _x86_64_ (2 CPU)\n" + text, code=1)
    assert "Give one table at a time" in result.err
    assert "warning" not in result.err
