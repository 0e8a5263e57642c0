"""The manual against the product."""

import json
import re
from pathlib import Path

import pytest

from deepssc.launch.cli import app
from deepssc.shared.runs.results import RESULTS
from deepssc.shared.scenario.error_messages import iter_declared_keys
from deepssc.shared.scenario.loading import load_scenario
from deepssc.shared.scenario.points import list_variants
from deepssc.shared.wire import messages

ROOT = Path(__file__).parents[1]


def read_page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def render_key_table():
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in iter_declared_keys():
        default = (
            ""
            if field.is_required() or field.default in (None, "", {})
            else f"`{json.dumps(field.default)}`"
        )
        rows.append(f"| `{key}` | {default} | {field.description} |")
    return "\n".join(rows) + "\n"


def test_the_table_of_keys_is_the_schemas():
    assert read_page("scenarios").endswith(render_key_table())


@pytest.mark.parametrize(
    "text", re.findall(r"```toml\n(.*?)```", read_page("scenarios") + read_page("radio"), re.S)
)
def test_the_recipes_are_valid(tmp_path, text):
    (tmp_path / "my.toml").write_text(text)
    assert list_variants(load_scenario(tmp_path / "my.toml"))


def test_every_command_column_and_message_is_described():
    for command in app.registered_commands:
        assert f"`deepssc {command.name}" in read_page("commands")
    for column in RESULTS.key + RESULTS.values:
        assert column.endswith(("_low", "_high")) or f"`{column}`" in read_page("commands")
    for name, kind in messages.TYPES.items():
        row = re.findall(rf"^\| `{name}` \|.*", read_page("protocol"), re.M)[0]
        assert all(f"`{field}`" in row for field in kind.model_fields), name


def test_the_examples_shown_are_those_that_are_run():
    for example in (
        "gru.py",
        "own-system.toml",
        "extras.py",
        "extras.toml",
        "mine.py",
        "mine.toml",
        "lookup.py",
        "phases.py",
        "lookup.toml",
        "patches.py",
        "patches.toml",
    ):
        shown = read_page("extending") + read_page("tutorial")
        assert (ROOT / "docs/examples" / example).read_text() in shown
