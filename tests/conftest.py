import os
import random

import pytest
from hypothesis import settings

from deepssc.shared.extras import limit_hub_timeouts
from faults import LONGER
from harness import enable_figures, format_settings, run_deepssc

limit_hub_timeouts()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["DEEPSSC_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["DEEPSSC_NO_FIGURES"] = "1"  # Tests that look at them use `enable_figures`.


@pytest.fixture(scope="session")
def text_file(tmp_path_factory):
    """600 sentences of 4 to 7 made-up words with Zipf frequencies."""
    rng = random.Random(0)
    words = [a + b + c for a in "bdklvnprzt" for b in "aeiou" for c in ("x", "z")]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    lines = [" ".join(rng.choices(words, weights, k=rng.randint(4, 7))) + "." for _ in range(600)]
    path = tmp_path_factory.mktemp("text") / "corpus.txt"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="session")
def minimal_scenario(text_file):
    """A scenario file that runs in a moment."""
    path = text_file.with_name("minimal.toml")
    path.write_text(
        'extends = "smoke"\ncorpus.source = "corpus.txt"\ncorpus.vocabulary = 128\n'
        'compute = { device = "cpu", precision = "fp32", threads = 1 }\n'
        'eves.eve.attacks = ["frozen", "stolen", "retrained"]\n'
    )
    return path


@pytest.fixture(scope="session")
def finished(minimal_scenario, tmp_path_factory):
    """The directory and output of a minimal run. Tests that write to it take a copy."""
    directory = tmp_path_factory.mktemp("finished") / "run"
    return directory, run_deepssc(
        "run", minimal_scenario, "--out", directory, env=enable_figures()
    ).stdout


@pytest.fixture(scope="session")
def reference_results(minimal_scenario, tmp_path_factory):
    """The results that a run with faults must equal."""
    directory = tmp_path_factory.mktemp("unbroken")
    run_deepssc("run", minimal_scenario, "--out", directory, *format_settings(LONGER))
    return (directory / "results.csv").read_bytes()


@pytest.fixture(scope="session")
def audited(minimal_scenario, tmp_path_factory):
    """A run with every default attack, whose schemes and conditions have every status."""
    scenario = minimal_scenario.with_name("audited.toml")
    scenario.write_text(
        """
        extends = "minimal.toml"
        schemes = ["no-phase2", "keyed", "wiretap"]
        eves.eve.attacks = ["stolen", "retrained", "bayes", "candidates", "distinguisher"]
        evaluation.snr_db = [12, 18]
        [conditions]
        distant = { eves.eve.distance_m = 25e3, evaluation.schemes = ["no-phase2"] }
        remote = { eves.eve.distance_m = 1e7, evaluation.schemes = ["no-phase2"] }
        nearer = { eves.eve.distance_m = 2500, evaluation.schemes = ["wiretap"] }
        deaf.evaluation = { snr_db = [-30], schemes = ["keyed"] }
        """
    )
    directory = tmp_path_factory.mktemp("audited") / "run"
    run_deepssc("run", scenario, "--out", directory)
    return directory
