"""The columns of the results that follow from the links alone, whoever is decoding.

The stored `link/` arrays describe each sample's frame. The `talk/` arrays share each conversation's
totals evenly among the sentences that it served.
"""

import math

import numpy as np

from ....shared.arrays import Array
from ....shared.radio.bursts import count_overhead_symbols
from ....shared.radio.layout import fit_layout
from ....shared.runs.results import Row, build_interval_columns
from ..planning.stages import ReceiverSpec, Setting, Trial
from .bounds import compute_leak_bound
from .certificate import build_link_certificate
from .modes import get_transmission_mode
from .score_store import ScoreStore
from .verdict_model import Certificate


def _count_frame_uses(setting: Setting, symbol_counts: Array) -> tuple[Array, Array]:
    """Return each frame's channel uses [sentences], and the part of them that carries energy.

    Both count pilots, cyclic prefixes and a bridge's preambles. Only the first counts the empty
    subcarriers of the last OFDM symbol.
    """
    distinct, index = np.unique(symbol_counts.astype(int), return_inverse=True)
    layouts = [fit_layout(setting.radio, count) for count in distinct.tolist()]
    overheads = np.array(
        [count_overhead_symbols(layout.size) if setting.bridge else 0 for layout in layouts]
    )
    uses = np.array([layout.uses for layout in layouts]) + overheads
    occupied_uses = np.array([layout.occupied_uses for layout in layouts]) + overheads
    return uses[index], occupied_uses[index]


def describe_masking(store: ScoreStore, scheme: str) -> list[str]:
    """Return a note if the scheme's frames hold symbols of zero, which Alice does not radiate."""
    if "link/masked_symbols" not in store:
        return []
    share = np.nansum(store["link/masked_symbols"]) / np.nansum(store["link/symbols"])
    if share < 0.005:
        return []
    return [
        f"{share:.0%} of {scheme}'s symbols are zero. They count in uses_per_word, since their "
        "slots stay reserved, and not in symbols_per_word; a shorter frame frees the slots."
    ]


def compute_cost_columns(setting: Setting, store: ScoreStore, snr_index: int) -> Row:
    uses, symbols, energy = (
        store.sum_conversations(name, snr_index) for name in ("uses", "symbols", "energy")
    )
    words = float(store.words.sum())
    duty_cycle = symbols / max(uses, 1)
    row = {}
    papr_db = (
        store.sum_conversations("papr_db", snr_index)
        if "talk/papr_db" in store or not uses
        else math.nan
    )
    if uses:
        key_uses = store.sum_conversations("key_uses", snr_index)
        row = {
            "key_uses_per_word": key_uses / words,
            "key_bits_per_use": store.sum_conversations("key_bits", snr_index) / key_uses,
            "delay_uses": float(
                round(
                    store.sum_conversations("delay_uses", snr_index)
                    / store.sum_conversations("conversations", snr_index)
                )
            ),
        }
    if "link/symbols" in store:
        sizes, occupied_uses = _count_frame_uses(setting, store["link/symbols"][snr_index])
        blocks = store.count_blocks(snr_index)
        uses = uses + sizes @ blocks
        symbols = symbols + sizes.sum()
        duty_cycle = 1 / blocks.mean()
        energy += occupied_uses @ store["link/power_mw"][snr_index]
        papr_db += sizes @ store["link/papr_db"][snr_index] if "link/papr_db" in store else math.nan
    if symbols and not math.isnan(papr_db):  # Sheets of format 1 lack it.
        row["papr_db"] = float(papr_db / symbols)
    masked = (
        np.nansum(store["link/masked_symbols"][snr_index]) if "link/masked_symbols" in store else 0
    )
    slots = symbols + store.sum_conversations("skipped_symbols", snr_index)
    return row | {
        "sentences": len(store.sentences),
        "uses_per_word": float(uses / words),
        "symbols_per_word": float((symbols - masked) / words),
        "duty_cycle": float(duty_cycle),
        "power_dbm": 10 * math.log10(energy / slots) if energy else -math.inf,
    }


def compute_secrecy_columns(
    trial: Trial, store: ScoreStore, receiver: ReceiverSpec, snr_index: int
) -> Row:
    eve = receiver.role
    bound = compute_leak_bound(trial, store, eve, snr_index)
    row = build_interval_columns("leak_bound_bits", bound or (None, None, None))
    claim = build_link_certificate([(trial, store)], eve, [snr_index], receiver.network.knows_key)
    if isinstance(claim, Certificate):
        row["guarantee"] = claim.guarantee
        row["failure_probability"] = claim.failure_probability or None
    else:
        row["guarantee"] = "lapsed" if claim.is_lapsed else None
        row["failure_probability"] = None
    if not (
        trial.setting.has_capacity
        and store.is_complete(get_transmission_mode(trial).get_link_array_name(eve))
    ):
        return row
    outage, capacity = get_transmission_mode(trial).compute_secrecy(store, eve, snr_index)
    return row | {"secrecy_outage": outage, "secrecy_capacity_bits": capacity}
