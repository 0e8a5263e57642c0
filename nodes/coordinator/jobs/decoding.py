"""Having receivers read a batch: the one path of scoring, `send` and the dashboard's samples."""

from collections.abc import Callable, Mapping

from ....shared.wire.messages import Read
from ...modalities.base import Dataset, Samples
from ..cluster.worker_group import Job, Reports
from ..planning.stages import ReceiverSpec
from .transmission import Transmission, group_by_role

_SHORTLIST_FROM = 10_000  # Tokens in the vocabulary.

DecodedSamples = dict[str, Samples]
"""Each receiver's sentences, by name."""


def build_decoding_job(
    transmission: Transmission,
    receivers: Mapping[str, ReceiverSpec],
    dataset: Dataset,
    handle: Callable[[DecodedSamples, Reports], None],
    search: str = "exact",
) -> Job:
    held = group_by_role(receivers)
    shortlist = search == "shortlist" or (
        search == "auto" and dataset.vocabulary_size >= _SHORTLIST_FROM
    )
    orders = {
        role: Read(batch_context=transmission.build_batch_context(role, item), shortlist=shortlist)
        for role, item in held.items()
    }

    def decode(reports: Reports) -> None:
        answers = {name: reports[receiver.role][name] for name, receiver in receivers.items()}
        handle({name: dataset.decode_frames(tokens) for name, tokens in answers.items()}, reports)

    return decode, [transmission.build_commands(held) | orders]
