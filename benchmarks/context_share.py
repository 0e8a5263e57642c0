"""Prints how much of each trained encoder's output depends on a token's context."""

import sys
from pathlib import Path

import torch

from deepssc.launch.inference.trained import TrainedRun
from deepssc.nodes.attacks.secret_encoder import SecretEncoder
from deepssc.nodes.coordinator.jobs.artifact_store import ArtifactStore
from deepssc.nodes.modalities.text.attacks.codebook import Codebook
from deepssc.nodes.runtime.model_factory import build_transmitter
from deepssc.shared.runs.directory import RunDirectory


def main(directory: str, *schemes: str) -> None:
    run = RunDirectory.open_existing(Path(directory))
    trained = TrainedRun(run)
    stores = ArtifactStore(run)
    for scheme in schemes:
        trial = trained.get_trial(scheme)
        setting = trial.setting
        alice = trial.transmitters["alice"]
        vocabulary = stores.build_schema(setting, [alice])
        encoder = build_transmitter(stores.load_network(alice, setting), vocabulary)
        codebook = Codebook(
            SecretEncoder(encoder),
            stores.get_dataset(setting).get_known_frames(0),
            torch.device("cpu"),
        )
        print(f"{scheme}: {codebook.context_share:.1%} of the symbols' energy")


if __name__ == "__main__":
    main(*sys.argv[1:])
