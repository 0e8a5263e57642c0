"""The dashboard as a terminal shows it, and the report."""

import base64
import csv
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from rich.cells import cell_len

from deepssc.launch.dashboard.node import render_node
from deepssc.launch.dashboard.plots import render_chart
from deepssc.launch.dashboard.screen import render_dashboard, truncate_title
from deepssc.launch.dashboard.state import RunState
from deepssc.nodes.networks.vocabulary import Vocabulary
from deepssc.shared.runs.events import EventReader
from deepssc.shared.wire.messages import Caption
from deepssc.shared.wire.service import Activity
from harness import Gate, enable_figures, read_events, run_deepssc, run_in_background

HOSTILE = "[red] \x1b[2J <script>alert(1)</script> $x^$ =1+1"


@pytest.fixture
def state(finished):
    """As the second scheme has just been scored."""
    state = RunState()
    for event in EventReader(finished[0] / "events.jsonl").read():
        state.apply_event(event)
        if (event["event"], event.get("stage")) == ("done", "deepssc.read"):
            return state
    raise AssertionError


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
def test_everything_is_on_screen_without_colour(state, size):
    state.sample |= {"sent": "a b c", "read": {"bob": "a x c", "frozen": "z b"}}
    lines = render_dashboard(state, "mine", *size).plain.split("\n")
    assert max(map(cell_len, lines)) == size[0]
    assert len(lines) == size[1]
    screen = "\n".join(lines)
    for part in (
        "alice",
        "channel",
        "eve",
        "deepssc: scoring",
        "done",
        "blind",
        "18 dB",
        "steps",
    ):
        assert part in screen
    assert re.search(r"↑ *\d+[kMGT]?B ↓ *\d+[kMGT]?B/s", screen)
    assert "a [x] c" in screen
    assert "z *b*" in screen
    assert sum("\u2800" < character <= "\u28ff" for character in screen) > 40


@pytest.mark.parametrize("size", [(1, 1), (20, 5), (45, 14), (300, 100)])
def test_any_size_fits_at_any_time(state, size):
    for run_state in (RunState(), state):
        lines = render_dashboard(run_state, "名前" * 50, *size).plain.split("\n")
        assert len(lines) <= size[1]
        assert size[0] < 40 or max(map(cell_len, lines)) <= size[0]


def test_text_stays_text_on_screen(state):
    state.sample |= {"sent": HOSTILE, "read": {"bob": HOSTILE}}
    state.notes.append((0, HOSTILE))
    screen = render_dashboard(state, HOSTILE, 160, 50).plain
    assert screen.count(HOSTILE.replace("\x1b", r"\x1b")) == 4
    assert "\x1b" not in screen


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
def test_a_node_shows_its_stage_and_what_its_role_sees(size):
    activity = Activity(waiting_for="bob, eve")
    assert render_node("eve", activity, *size).plain.startswith("eve: waiting for bob, eve")
    activity.waiting_for = ""
    activity.losses.append(900.0)  # Another attacker's.
    activity.start_stage(Caption(stage="deepssc: Phase II", snr_db=[0.0, 18.0]))
    activity.losses.extend([3.0, 2.0, 1.0])
    spellings = np.frombuffer(b" \0 old\0 bridge", np.uint8)
    activity.format_sample = Vocabulary(*np.ones((3, 3)), None, spellings, end=0).format_sample
    activity.sentences = {"bayes": np.array([1, 2, 0])}
    activity.sinr = {"eve": np.arange(1.0, 9)}
    screen = render_node("eve", activity, *size).plain
    assert all(p in screen for p in ("Phase II", "0 to 18 dB", "old bridge", "Fading", "Loss"))
    assert "900" not in screen
    assert len(screen.split("\n")) <= size[1]


def test_curves_are_named_in_the_order_of_their_ends():
    ends = {"bob": 0.99, "stolen": 0.9, "retrained": 0.91, "bayes": 0.97, "blind": 0.2}
    lines = render_chart({name: [(0, 0), (18, end)] for name, end in ends.items()}, 50, 9, "dB", 1)
    named = re.findall(r"[a-z]{3,}", " ".join(line.plain for line in lines))
    assert named == sorted(ends, key=ends.get, reverse=True)


def test_a_long_stage_name_keeps_what_tells_it_apart():
    title = "artificial-noise (eves.eve.distance_m=2000): attack, retrained"
    assert truncate_title(title, 34).endswith("(2000): retrained")
    assert len(truncate_title(title, 34)) <= 34


def test_watch_attaches_and_replays(minimal_scenario, tmp_path):
    gate = Gate("no-phase2.phase1")
    with run_in_background("run", minimal_scenario, "--out", tmp_path, env=gate.env) as launcher:
        gate.wait_for_stage("no-phase2.phase1", launcher)
        with run_in_background("watch", tmp_path, stdout=subprocess.PIPE) as watcher:
            attached = watcher.stdout.readline()
            gate.release_stage("no-phase2.phase1")
            attached += watcher.stdout.read()
    assert "LEAKS no-phase2\n  Attack `" in attached
    assert run_deepssc("watch", tmp_path).stdout == attached


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_is_one_file_with_the_verdict_first(finished):
    page = Page(finished[0] / "report.html")
    order = [
        "Verdict",
        "each scheme's status",
        "Attack `",
        "Figure 3",
        "Figure 4",
        "Figure 5",
        "Reliability against",
    ]
    indices = [
        page.text.index(p)
        for p in [*order, "learning curves", "Every attacker", "Sample sentences", "[phase2]"]
    ]
    assert indices == sorted(indices)
    sources = [a[name] for _, a in page.tags for name in ("src", "href") if name in a]
    pictures = {base64.b64decode(s.removeprefix("data:image/png;base64,")) for s in sources}
    assert pictures == {path.read_bytes() for path in finished[0].glob("figures/*.png")}
    assert [path.read_bytes()[:4] for path in finished[0].glob("figures/*.pdf")] == [b"%PDF"] * 6


def test_text_stays_text_in_a_comparison(finished, tmp_path):
    odd = shutil.copytree(finished[0], tmp_path / HOSTILE.replace("/", ""))
    sample = read_events(odd, "sample")[-1] | {
        "sent": HOSTILE,
        "read": {"bob": HOSTILE},
        "snr_db": 99,
    }
    with (odd / "events.jsonl").open("a") as stream:
        print(json.dumps(sample), file=stream)
    output = run_deepssc(
        "report", finished[0], odd, "--out", tmp_path / "both", env=enable_figures()
    ).stdout
    page = Page(tmp_path / "both/report.html")
    assert "script" not in {tag for tag, _ in page.tags}
    assert HOSTILE.replace("\x1b", r"\x1b") in page.text
    assert "run: deepssc" in page.text
    assert "[red]" in output
    assert "\x1b" not in output


def test_no_cell_of_a_table_can_be_a_formula(finished):
    refusal = run_deepssc(
        "evaluate", finished[0], "--set=bob.distance_m=5", "--name==1+1", status=2
    )
    assert "conditions" in refusal.stderr
    for table in finished[0].glob("*.csv"):
        cells = [cell for row in csv.reader(table.read_text().splitlines()) for cell in row]
        assert not any(cell.startswith(("=", "+", "@")) for cell in cells)
