import csv
import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import a3c
from a3c.records.curves import read_curve, trailing_mean

HEADER = "step,seconds,worker,return,length\n"


def curve_of(content):
    Path("log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    curve = read_curve("log.csv")
    return list(zip(curve.steps.tolist(), curve.series["return"].tolist(), strict=True))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    returns=st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    order=st.permutations(range(3)),
    titled=st.booleans(),
)
def test_a_log_reads_the_same_however_it_was_saved(returns, separator, decimal, encoding, newline, order, titled):
    points = [(1000 * number, value) for number, value in enumerate(returns)]
    table = [
        [" Step", "RETURN", "seconds"],
        *([str(x).replace(".", decimal) for x in (*point, 0.5)] for point in points),
    ]
    table = [[row[index] for index in order] for row in table]
    text = io.StringIO()
    top = [["Café, return by step"], ["", "", ""]] if titled else []
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows([*top, *table, ["", "", ""]])
    assert curve_of(text.getvalue().encode(encoding)) == points


def test_a_half_written_last_line_is_dropped():
    assert curve_of(HEADER + "10,1,0,-2.5,8\n20,2,0,1") == [(10, -2.5)]


def test_thousands_marks_are_read_where_the_file_settles_them():
    assert curve_of("step;return\n1.200;1.500\n2.400;2,5\n") == [(1200, 1500), (2400, 2.5)]
    assert curve_of('step,return\n"1,200","1,500.25"\n') == [(1200, 1500.25)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER, "no finished episode"),
        ("a,b\n1,2\n", "no header row"),
        ("step;return\n1;1,500\n", "line 2: return '1,500' may be a fraction or thousands"),
        (HEADER + "1,1,0,2,3\n2,1,0,oops,3\n", "line 3: return 'oops' is not a number"),
        (HEADER + "1,1,5,0,2,5,3\n", "line 2: 7 values under 5 columns"),
    ],
)
def test_what_cannot_be_read_is_named_by_its_line(content, message):
    with pytest.raises(a3c.ConfigError, match=message):
        curve_of(content)


def test_the_line_is_the_trailing_mean_and_labels_stay_text():
    assert trailing_mean(np.array([2.0, 4, 6, 0]), 2).tolist() == [2, 3, 5, 3]
    Path("_$\\x$.csv").write_text(HEADER + "10,1,0,2,8\n20,2,0,4,8\n")
    panel = a3c.plot("_$\\x$.csv", "out.pdf").axes[0]
    assert panel.lines[1].get_xydata().tolist() == [[10, 2], [20, 3]]
    assert panel.get_legend().get_texts()[0].get_text() == "_$\\x$"
