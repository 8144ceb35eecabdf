import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from fakes import Clock
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import column, train_inline

import a3c
from a3c.cli import main
from a3c.plotting.curves import read_curves, trailing_mean

HEADER = "step,seconds,worker,return,length\n"


def read_curve(*arguments):
    (curve,) = read_curves(*arguments)
    return curve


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
    np.testing.assert_allclose(curve_of(text.getvalue().encode(encoding)), points, rtol=1e-12, atol=1e-12)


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
        (HEADER + "1,1,5,0,2,5,3\n", "line 2: more values than its 5 columns"),
    ],
)
def test_what_cannot_be_read_is_named_by_its_line(content, message):
    with pytest.raises(a3c.ConfigError, match=message):
        curve_of(content)


def test_the_line_is_the_trailing_mean_and_labels_stay_text():
    assert trailing_mean(np.array([2.0, 4, 6, 0]), 2).tolist() == [2, 3, 5, 3]
    Path("_$x^$.csv").write_text(HEADER + "10,1,0,2,8\n20,2,0,4,8\n")
    figure = a3c.plot("_$x^$.csv", "out.pdf")
    assert figure.axes[0].lines[1].get_xydata().tolist() == [[10, 2], [20, 3]]
    assert figure.legends[0].get_texts()[0].get_text() == "_$x^$"


@pytest.mark.parametrize(("by", "x"), [("steps", [10, 30]), ("episodes", [1, 2]), ("time", [1.5, 4])])
def test_each_axis_places_episodes_and_evaluations(by, x):
    Path("run").mkdir()
    Path("run/episodes.csv").write_text(HEADER + "10,1.5,0,2,8\n30,4,0,4,8\n")
    Path("run/evaluations.csv").write_text("step,seconds,mean_return,episodes,capped\n30,4,7,1,0\n40,5")
    dots, line, diamonds = (each.get_xydata().T.tolist() for each in a3c.plot("run", by=by).axes[0].lines)
    assert (dots, line, diamonds) == ([x, [2, 4]], [x, [2, 3]], [x[1:], [7]])


def test_runs_that_differ_only_in_seed_become_a_mean_with_a_band():
    first = train_inline(Clock, steps=8, run_dir="first").run_dir
    for name, seed, gamma, score in (("a", 1, 0.9, 0), ("b", 2, 0.9, 1), ("c", 3, 0.9, 5), ("d", 1, 0.5, 7)):
        config = json.loads((first / "config.json").read_text())
        config["run"]["seed"], config["model"]["algorithm"]["gamma"] = seed, gamma
        Path(name).mkdir()
        Path(name, "config.json").write_text(json.dumps(config))
        Path(name, "episodes.csv").write_text(HEADER + f"10,1,0,{score},8\n{20 + seed},2,0,{score},8\n")
    figure = a3c.plot(["a", "b", "c", "d"])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["Clock A3C gamma=0.9 (3 seeds)", "d"]
    (band,), mean = figure.axes[0].collections, figure.axes[0].lines[3]
    assert set(band.get_paths()[0].vertices[:, 1]) == {0, 5} and set(mean.get_ydata()) == {2}
    assert mean.get_xdata()[[0, -1]].tolist() == [10, 21]
    assert not a3c.plot(["a", "b"], separate=True).axes[0].collections


def test_stable_baselines_monitor_files_plot_alone_or_merged_by_time():
    Path("sb3").mkdir()
    Path("sb3/0.monitor.csv").write_text('#{"t_start": 100.0, "env_id": "None"}\nr,l,t\n1.0,10,1.0\n3.0,30,5.0\n')
    Path("sb3/1.monitor.csv").write_text('#{"t_start": 102.5, "env_id": "None"}\r\nr,l,t\r\n2.0,20,0.5\r\n')
    assert read_curve("sb3/0.monitor.csv").steps.tolist() == [10, 40]
    merged = read_curve("sb3", "time")
    assert [each.tolist() for each in (merged.steps, merged.x, merged.series["return"])] == [
        [10, 30, 60],
        [1, 3, 5],
        [1, 2, 3],
    ]


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#NAME?", "####"])
def test_a_spreadsheets_error_is_no_comment(error):
    Path("monitor.csv").write_text(f"r,l,t\n# a remark\n{error},10,1.0\n3.0,30,5.0\n")
    with pytest.raises(a3c.ConfigError, match=r"line 3: r .* is not a number"):
        read_curve("monitor.csv")


def test_the_diagnostics_sheet_shows_the_metrics_log(capsys):
    run_dir = train_inline(Clock, "ppo", steps=1100).run_dir
    panels = {panel.get_title("left"): panel for panel in a3c.plot(run_dir, diagnostics=True).axes}
    assert panels.keys() >= {"return", "policy loss", "value loss", "kl", "lag", "steps per second"}
    assert panels["entropy"].lines[0].get_ydata().tolist() == column(run_dir, "entropy", "metrics")
    assert sum(bar.get_width() for bar in panels["where the time went"].patches) == pytest.approx(100, abs=0.1)
    for flags, message in (("--diagnostics", "metrics.csv"), ("--by step", "'steps'"), ("-o x.jpg", ".png")):
        assert main(["plot", str(run_dir / "episodes.csv"), *flags.split()]) == 2
        assert message in capsys.readouterr().err


def test_a_huge_return_leaves_no_trace_once_it_has_left_the_window():
    assert trailing_mean(np.array([1e18, *range(101)]), 4)[-1] == 98.5


def test_stable_baselines_progress_and_a_tensorboard_download_are_plotted_as_they_are():
    Path("sb3").mkdir()
    Path("sb3/progress.csv").write_text(
        "rollout/ep_rew_mean,time/total_timesteps,eval/mean_reward,time/time_elapsed\n10,100,,1\n,150,70,\n30,200,,3\n"
    )
    Path("tb.csv").write_text("Wall time,Step,Value\n1700000000.5,100,10\n1700000002.5,200,30\n")
    lines = [[line.get_xydata().tolist() for line in a3c.plot(path).axes[0].lines[1:]] for path in ("sb3", "tb.csv")]
    assert lines == [[[[100, 10], [200, 30]], [[150, 70]]], [[[100, 10], [200, 30]]]]
    assert [read_curve(path, "time").x.tolist() for path in ("sb3", "tb.csv")] == [[1, 3], [0, 2]]
    Path("tb.csv").write_text(Path("tb.csv").read_text() + "Total,300,40\n")
    with pytest.raises(a3c.ConfigError, match="line 4: wall time 'Total' is not a number"):
        a3c.plot("tb.csv")


@pytest.mark.filterwarnings("error")
def test_text_in_any_script_is_drawn_as_typed_with_a_font_that_has_it(caplog):
    Path("数据.csv").write_text("step,return,成功,'=SUM(A1),ⓐ\n1,2,3,4,5\n", "utf-8")
    figure = a3c.plot("数据.csv", "out.png")
    assert [panel.get_ylabel() for panel in figure.axes] == ["return", "成功", "=SUM(A1)", "ⓐ"]
    assert len(figure.axes[3].yaxis.label.get_fontfamily()) == 2  # Matplotlib's STIX has it, and its usual font has not
    assert figure._repr_png_().startswith(b"\x89PNG") and not caplog.records


def test_a_pattern_is_expanded_where_the_shell_has_not():
    for name in "ab":
        Path(f"{name}.csv").write_text(HEADER + "10,1,0,2,8\n")
    assert [text.get_text() for text in a3c.plot("*.csv").legends[0].get_texts()] == ["a", "b"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_a_file_without_a_byte_order_mark_or_with_late_accents_is_read(encoding):
    assert curve_of((HEADER + "10,1,0,2,8\n" * 25_000 + "20,1,0,\u22122,8\n").encode(encoding))[-1] == (20, -2)


@pytest.mark.parametrize(("row", "fault"), [("1,1,1,x,1", "return 'x'"), ("1,1,1,1,1,1,1,1", "more values")])
def test_lines_keep_their_numbers_after_comments_and_repeated_headers(row, fault):
    text = "A title\n" + HEADER + "1,1,0,2,8\n\n# a remark\n" + HEADER + "2,1,0,3,8\n"
    assert curve_of(text) == [(1, 2), (2, 3)]
    with pytest.raises(a3c.ConfigError, match=f"line 8: {fault}"):
        curve_of(f"{text}{row}\n")


def test_a_second_run_that_was_appended_follows_the_first():
    Path("monitor.csv").write_text('#{"t_start": 1.0}\nr,l,t\n1,10,1.0\n2,10,3.0\n3,10,0.5\n4,10,2.0\n')
    Path("progress.csv").write_text("time/total_timesteps,rollout/ep_rew_mean\n10,1\n20,2\n10,3\n20,4\n")
    for curve in map(read_curve, ("monitor.csv", "progress.csv")):
        assert (curve.steps.tolist(), curve.series["return"].tolist()) == ([10, 20, 30, 40], [1, 2, 3, 4])


@pytest.mark.parametrize(
    "header", ["env_runners/episode_return_mean,num_env_steps_sampled_lifetime", "episode_reward_mean,timesteps_total"]
)
def test_rllibs_progress_is_plotted_from_its_first_return(header):
    assert curve_of(f"{header},config/lr\nnan,4000,x\n21.5,8000,x\n") == [(8000, 21.5)]


def test_a_chart_from_weights_and_biases_has_a_line_for_each_run():
    titles = [f'"{run} - reward{end}"' for run in ("Fox-1", "owl-2") for end in ("", "__MIN", "__MAX")]
    Path("chart.csv").write_text(f'"Step",{",".join(titles)}\n"5","1","1","1","","",""\n"9","2","2","2","7","7","7"\n')
    assert [(each.label, each.steps.tolist(), each.series["return"].tolist()) for each in read_curves("chart.csv")] == [
        ("Fox-1 - reward", [5, 9], [1, 2]),
        ("owl-2 - reward", [9], [7]),
    ]


def test_runs_are_seeds_only_if_their_code_is_known_to_be_alike():
    def trained(length, seed):
        return train_inline(lambda: Clock(length), steps=80, seed=seed).run_dir

    runs = [trained(3, 1), trained(3, 2), trained(4, 3), train_inline(lambda: Clock(5), steps=80).run_dir]
    labels = [text.get_text() for text in a3c.plot(runs).legends[0].get_texts()]
    assert len(labels) == 3 and "(2 seeds)" in labels[0]


def test_diagnostics_need_no_finished_episode():
    run_dir = train_inline(lambda: Clock(10**6), steps=600).run_dir
    panels = {panel.get_title("left"): panel for panel in a3c.plot(run_dir, diagnostics=True).axes}
    assert len(panels["entropy"].lines[0].get_ydata()) and not panels["return"].lines
