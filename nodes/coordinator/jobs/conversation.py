"""Interactive schemes: their batches, their key agreement, and their blocks' cost and leak."""

import numpy as np

from ....shared.draws import derive_seed
from ....shared.radio.layout import fit_layout
from ....shared.roles import ALICE, BOB, CHANNEL
from ....shared.secrecy.accounting import BLOCK_SYMBOLS, LEAK_BITS, CreditPlan
from ....shared.secrecy.capacity import compute_secrecy_capacity_bits
from ....shared.wire.messages import Agree, Attend
from ....shared.wire.specs import AssumedEve
from ..cluster.worker_group import Reports, WorkerGroup
from ..planning.stages import Setting, Trial
from .transmission import Transmission, get_key_slot

USES_PER_CONTROL_BIT = 2
"""The public channel is free of errors, and is charged at this low rate."""


def run_key_agreement(workers: WorkerGroup, setting: Setting, snr_db: float) -> Reports:
    """Have every chain's Alice and Bob agree the same cipher key, with every Eve listening."""
    assert setting.cipher is not None
    slot = get_key_slot(snr_db)
    one = np.ones((1, 1), np.uint16)
    batch = Transmission(setting, ("agreement", slot), one, np.array([snr_db]), turn=0)
    commands = batch.build_commands(setting.sites) | dict.fromkeys(setting.sites, Attend(slot=slot))
    seed = derive_seed(setting.seed, "agreement", slot)
    assumed = AssumedEve.extract_from(setting.cipher)
    commands[ALICE] = Agree(slot=slot, seed=seed, radio=setting.radio, assumed=assumed)
    for chain in range(workers.chains):
        reports = workers.run_job(*[{}] * chain, commands)
    return reports


def sum_conversation(reports: Reports, trial: Trial) -> dict[str, float]:
    """Return sums over one conversation, by the name of their array in the score file.

    Those that start with an Eve's name hold only for a conversation's first message.
    """
    ledger = reports[ALICE]
    air = reports[CHANNEL]
    sent = ledger["payload_bits"] > 0
    block_uses = fit_layout(trial.setting.radio, BLOCK_SYMBOLS).uses
    block_ends = block_uses * (1 + air["idle"]).cumsum()
    block_counts = ledger["round_blocks"].cumsum()
    round_ends = block_ends[block_counts - 1] + USES_PER_CONTROL_BIT * ledger["control_bits"]
    size = int(ledger["size"][0])
    result = {
        "uses": round_ends[-1],
        "symbols": block_uses * sent.sum(),
        "skipped_symbols": block_uses * (~sent).sum(),
        "energy": block_uses * air["power_mw"] @ sent,
        "papr_db": block_uses * air["papr_db"][sent].sum(),
        "key_uses": round_ends[-1],
        "key_bits": ledger["delivered_size"][0],
        "conversations": 1,
        "failure_probability": ledger["failure_probability"][0],
        "max_key_leak_bits": LEAK_BITS,
        "delay_uses": round_ends[ledger["delay_rounds"][0] - 1],
        "blocks": len(sent),
        "fading_blocks": block_ends[-1] / block_uses,
    }
    # The orders depend on the size alone, and the shortfall on nothing else in the plan.
    plan = CreditPlan.create_for_size(size, failure_probability=0.5)
    has_text = ledger["text_bits"] > 0
    first_blocks = (block_counts - ledger["round_blocks"])[has_text]
    for eve in (role for role in trial.setting.sites if f"{role}/sinr" in air and role != BOB):
        sinr = air[f"{eve}/sinr"]
        shortfall = plan.compute_shortfall(
            ledger["accepted_bits"], sinr, first_blocks, ledger["charged_bits"][has_text]
        )
        capacity = compute_secrecy_capacity_bits(air["bob/sinr"], sinr)
        result |= {
            f"{eve}/leak_bits": min(LEAK_BITS + shortfall, size),
            f"{eve}/lapses": shortfall > 0,
            f"{eve}/secrecy_bits": capacity.sum(),
            f"{eve}/outages": (capacity < trial.evaluation.secrecy_rate_bits).sum(),
        }
    return {name: float(value) for name, value in result.items()}
