"""A cluster directory: one private JSON file for each role."""

import os
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from ...nodes.coordinator.planning.plan import list_roles
from ...shared.errors import InputError, format_validation_error
from ...shared.scenario.schema import Scenario
from ...shared.wire.bundles import Bundle, make_bundles


def write_cluster(directory: Path, scenario: Scenario, layout: Mapping[str, object]) -> list[Path]:
    try:
        bundles = make_bundles(list_roles(scenario), **layout)
    except ValidationError as error:
        raise InputError(format_validation_error(error)) from None
    if directory.exists() and any(directory.iterdir()):
        raise InputError(f"{directory} is not empty, and keys are never overwritten")
    directory.mkdir(0o700, parents=True, exist_ok=True)
    paths = [directory / f"{role}.json" for role in bundles]
    for path, bundle in zip(paths, bundles.values(), strict=True):
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as stream:
            stream.write(bundle.model_dump_json(indent=2))
    return paths


def parse_bundle(data: bytes, role: str, origin: object) -> Bundle:
    try:
        bundle = Bundle.model_validate_json(data.decode("utf-8-sig", "replace"))
    except ValidationError as error:
        raise InputError(f"{origin} is not a bundle: {format_validation_error(error)}") from None
    if bundle.role != role:
        raise InputError(f"{origin} is the bundle of {bundle.role}, not of {role}")
    return bundle


def read_bundle(directory: Path, role: str) -> Bundle:
    path = directory / f"{role}.json"
    if not path.is_file():
        result = ", ".join(sorted(other.stem for other in directory.glob("*.json"))) or "nobody"
        raise InputError(f"{directory} has no bundle for {role}; it has bundles for {result}")
    return parse_bundle(path.read_bytes(), role, path)
