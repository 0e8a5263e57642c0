"""Figures and tables for a paper, against the results that they are made from."""

import csv
import re
import shutil
import subprocess

import pytest
from PIL import Image

from deepssc.launch import api
from deepssc.launch.inference.prompt import SendConfig
from harness import enable_figures, format_settings, read_results, run_deepssc

ODD = r"$x^$ 50% & a_b #1 {\input} [1] *=|<b>"
PLACE = {"eves.eve.distance_m": [100, 3000, 90000], "eves.eve.angle_deg": [-30, 30]}


@pytest.fixture(scope="module")
def swept(minimal_scenario, tmp_path_factory):
    directory = tmp_path_factory.mktemp("swept") / "run"
    keys = {"schemes": ["no-phase2"], "eves.eve.attacks": ["stolen"], "evaluation.snr_db": [18]}
    keys |= {f"sweep.{key}": values for key, values in PLACE.items()}
    return directory, run_deepssc(
        "run", minimal_scenario, "--out", directory, *format_settings(keys), env=enable_figures()
    ).stdout


def test_a_figure_is_a_column_wide_and_its_numbers_are_the_results(finished, tmp_path):
    choice = ["--scheme=deepssc", "--receiver=bob", "--receiver=stolen", "--metric=bleu3"]
    run_deepssc("plot", finished[0], *choice, "--out=a.png", "--data=a.csv", cwd=tmp_path)
    picture = Image.open(tmp_path / "a.png")
    assert picture.width / picture.info["dpi"][0] == pytest.approx(3.48, abs=0.01)
    rows = list(csv.DictReader((tmp_path / "a.csv").open()))
    truth = read_results(finished[0])
    assert len(rows) == 4
    for row in rows:
        custom = truth["deepssc", row["receiver"].lower(), float(row["snr_db"])]
        assert all(float(row[c]) == custom[c] for c in ("bleu3", "bleu3_low", "bleu3_high"))
    assert (
        "--force" in run_deepssc("plot", finished[0], "--out=a.png", cwd=tmp_path, status=2).stderr
    )


def test_curves_differ_without_colour_and_axes_have_units(finished):
    figure = api.plot(finished[0], labels={"deepssc": ODD})
    (axes,) = figure.axes
    assert "no-phase2 (leaks)" in [text.get_text() for text in figure.legends[0].texts]
    lines = [line for line in axes.lines if not line.get_label().startswith("_")]
    looks = {(line.get_marker(), line.get_fillstyle(), line.get_linestyle()) for line in lines}
    assert len(looks) == len(lines) == 6
    assert axes.get_xlabel().endswith("(dB)")
    assert b"/Type3" not in figure.encode_image("pdf")


def test_the_strongest_eve_is_the_best_of_all_who_were_scored(finished):
    frame = api.results_frame(finished[0]).query("receiver != 'bob'")
    best = frame.groupby(["scheme", "snr_db"]).bleu1.max()
    table = api.table(finished[0], "csv", receivers="strongest")
    rows = list(csv.DictReader(table.splitlines()))
    assert {(r["scheme"], float(r["snr_db"])): float(r["bleu1"]) for r in rows} == best.to_dict()


def test_text_stays_text_in_markdown_and_csv(finished):
    table = api.table(finished[0], labels={"deepssc": ODD})
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table.splitlines()[2:]}) == 1
    assert ODD in re.sub(r"\\(.)", r"\1", table)
    cells = csv.reader(api.table(finished[0], "csv", labels={"deepssc": "=1+1"}).splitlines())
    assert {row[0] for row in cells} == {"scheme", "no-phase2", "'=1+1", "integrated"}


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no LaTeX")
def test_text_stays_text_in_latex(finished, tmp_path):
    run_deepssc("table", finished[0], f"--label=deepssc={ODD}", "--out", tmp_path / "table.tex")
    page = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    (tmp_path / "page.tex").write_text(page)
    subprocess.run(["pdflatex", "-halt-on-error", "page"], cwd=tmp_path, check=True)
    text = subprocess.check_output(["pdftotext", tmp_path / "page.pdf", "-"], text=True)
    assert all(part in text for part in ("50% &", "#1", r"{\input}", "[1]", "<b>"))


def test_a_sweep_has_its_columns_and_a_map_of_every_place(swept):
    directory, output = swept
    rows = list(csv.DictReader((directory / "results.csv").open()))
    assert len({tuple(float(row[key]) for key in PLACE) for row in rows}) == 6
    assert (directory / "figures/map.pdf").exists()
    assert "need more than one SNR" in output
    (area, _) = api.plot(directory, metric="leak_bound_bits").axes
    assert len(area.patches) == 6
    # Only the farthest Eve's link is too weak to carry the text.
    farthest = max(cell.get_y() for cell in area.patches)
    assert all(bool(cell.get_hatch()) == (cell.get_y() == farthest) for cell in area.patches)


def test_one_swept_key_gives_curves_and_any_two_axes_a_heat_map(swept):
    chosen = {"where": {"eves.eve.angle_deg": 30}, "receivers": "stolen"}
    (line,) = api.plot(swept[0], **chosen).axes[0].lines
    assert list(line.get_xdata()) == PLACE["eves.eve.distance_m"]
    (mesh,) = api.plot(swept[0], y="snr_db", **chosen).axes[0].collections
    assert list(mesh.get_array().flat) == list(line.get_ydata())


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"metric": "blue1"}, "bleu1"),
        ({"schemes": "deepsc"}, "deepssc"),
        ({"snr_db": 7}, "--snr"),
        ({"x": "bob.distance"}, "bob.distance_m"),
        ({"metric": "similarity"}, "no receiver"),
    ],
)
def test_a_wrong_choice_names_its_cause(finished, choice, cause):
    with pytest.raises(api.InputError, match=cause):
        api.table(finished[0], **choice)


def test_a_table_cannot_replace_the_results(finished):
    out = finished[0] / "results.csv"
    assert (
        "own results" in run_deepssc("table", finished[0], "--force", "--out", out, status=2).stderr
    )


def test_the_prompts_commands_change_the_link():
    choice = SendConfig(None, 18)
    for line in ("/SNR 6", "/scheme deepssc", "/eve 200", "/set bob.distance_m=50"):
        choice = choice.apply_command(line, ["eve"])
    assert choice == SendConfig("deepssc", 6, {"eves.eve.distance_m": 200, "bob.distance_m": 50})
    for line in ("/snr", "/snr nan", "/snr 999", "/nsr 3"):
        with pytest.raises(api.InputError):
            choice.apply_command(line, ["eve"])


def test_sending_from_python_follows_the_changes(finished, text_file):
    text = "\n".join(text_file.read_text().splitlines()[:40])
    near = api.send(finished[0], text, "no-phase2", 30, {"eves.eve.distance_m": 100})
    far = api.send(finished[0], text, "no-phase2", 30, {"eves.eve.distance_m": 1e6})
    right = [sum(frame["stolen"] == frame["sent"] for frame in item) for item in (near, far)]
    assert right[0] > 20 > 2 > right[1]
