"""Restoring the files of a run directory that can be made again."""

from ...nodes.modalities.text.data.corpus import read_summary
from ...shared.errors import InputError
from ...shared.runs.directory import RunDirectory
from ...shared.runs.results import LEARNING, RESULTS
from ...shared.scenario.points import list_data_configs
from ...shared.scenario.schema import Scenario
from ..terminal import print_line
from .datasets import find_damaged_dataset_file, prepare_dataset


def repair_run(run: RunDirectory, scenario: Scenario) -> None:
    for table, path in ((RESULTS, run.results), (LEARNING, run.learning)):
        try:
            table.read_verified(run, path)
        except InputError:  # The coordinator writes every row again from the stored scores.
            kept = path.replace(path.with_suffix(".damaged.csv"))
            print_line(f"Restoring {path}; the damaged file is now {kept.name}")
    hashes = run.read_record().corpus_hash.split(",")
    for index, config in enumerate(list_data_configs(scenario)):
        if damaged := find_damaged_dataset_file(run.get_corpus_path(index), config):
            problem = f"{damaged} is damaged, and cannot be restored"
            try:
                prepared = prepare_dataset(config)
            except InputError as error:
                raise InputError(f"{problem}: {error}") from None
            if [read_summary(prepared)["hash"]] != hashes[index : index + 1]:
                raise InputError(f"{problem}: {config.source} now gives other samples")
            run.store_corpus(index, prepared)
            print_line(f"Restored {damaged}")
