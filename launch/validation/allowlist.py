"""Deciding which of a user's own files a run may load."""

from collections.abc import Iterable
from pathlib import Path

from ...shared import plugins
from ...shared.errors import InputError
from ...shared.scenario.config import PLUGIN
from ...shared.scenario.points import list_custom_kinds
from ...shared.scenario.schema import Scenario
from ...shared.wire.specs import PluginSpec


def find_plugin_files(values: Iterable[object]) -> list[Path]:
    """Return the file of each value that has the form `FILE.py:CLASS`."""
    result = (PLUGIN.fullmatch(value) for value in values if isinstance(value, str))
    return [Path(named["file"]).expanduser() for named in result if named]


def list_scenario_plugin_files(scenario: Scenario) -> list[Path]:
    """Return the files of a scenario that the user gave on the command line, and so vouches for."""
    return find_plugin_files(list_custom_kinds(scenario))


class PluginAllowlist:
    """The files that the user has vouched for. This process may then load them."""

    def __init__(self, given: Iterable[Path]) -> None:
        self._files: dict[str, Path] = {}
        for path in given:
            if self._files.setdefault(path.name, path.resolve()) != path.resolve():
                raise InputError(f"two different files are called {path.name}; rename one")
            if not path.is_file():
                raise InputError(f"there is no file {path}")
        self.files = list(self._files.values())
        plugins.register_allowed_files(self.files)

    def is_allowed(self, kind: str) -> bool:
        return all(file.name in self._files for file in find_plugin_files([kind]))

    def require_allowed(self, codes: Iterable[PluginSpec]) -> None:
        for kind in dict.fromkeys(code.kind for code in codes):
            if not self.is_allowed(kind):
                file, _, name = kind.rpartition(":")
                raise InputError(
                    f"this needs {name} from {file}, and a run folder cannot make deepssc run "
                    f"code; "
                    f"if you trust that file, add --load {file}"
                )

    def require_unchanged(self, codes: Iterable[PluginSpec]) -> None:
        """Raise InputError if any of `codes` is not allowed, or has been edited since it ran."""
        self.require_allowed(codes := list(codes))
        for code in codes:
            if code.digest and code.digest != plugins.compute_plugin_digest(code.kind):
                raise InputError(
                    f"{code.kind} has been edited since it ran; undo the edit, or have "
                    "`deepssc resume` with --load do its work again"
                )
