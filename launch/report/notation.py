"""What the results' columns and the scenario's keys are called in a paper, and its width."""

from ..terminal import escape_control_characters

COLUMN_IN = 3.48
"""Just within IEEEtran's 21 picas. Two columns are 7.13 inches."""
_PER_WORD = "(bits/word)"
_NAMES = {
    "snr_db": r"Mean SNR at Bob, $\gamma_T$ (dB)",
    "bleu1": "BLEU-1",
    "bleu3": "BLEU-3",
    "sbleu1": "S-BLEU-1",
    "sbleu3": "S-BLEU-3",
    "pooled_psnr_db": "PSNR of the pooled error (dB)",
    "read_share": "Share of sentences read",
    "accuracy": "Accuracy of picking the sentence",
    "similarity": "Sentence similarity",
    "uses_per_word": "Channel uses per word",
    "symbols_per_word": "Symbols per word",
    "duty_cycle": "Duty cycle",
    "power_dbm": "Transmit power (dBm)",
    "papr_db": "PAPR (dB)",
    "leak_bits": f"Estimated leakage {_PER_WORD}",
    "leak_lower_bits": f"Lower bound on leakage {_PER_WORD}",
    "leak_bound_bits": f"Upper bound on leakage {_PER_WORD}",
    "no_signal_bits": f"Language model's cross-entropy {_PER_WORD}",
    "attacker_bits": f"Eve's cross-entropy {_PER_WORD}",
    "secrecy_outage": "Secrecy outage probability",
    "secrecy_capacity_bits": r"Secrecy capacity, $C_s$ (bits/use)",
    "key_bits_per_use": "Key rate (bits/use)",
    "key_uses_per_word": "Channel uses per word for the key",
    "delay_uses": "Delay (channel uses)",
    "bob.distance_m": r"Bob's distance, $d_B$ (m)",
    "eves.eve.distance_m": r"Eve's distance, $d_E$ (m)",
    "channel.rician_k_db": r"Rician factor, $K$ (dB)",
    "channel.speed_m_s": "Bob's speed (m/s)",
    "channel.csi": "Channel state at Bob",
    "model.symbols_per_token": "Symbols per token",
}
_UNITS = {"_m_s": "m/s", "_dbm": "dBm", "_db": "dB", "_deg": "degrees", "_hz": "Hz", "_m": "m"}
_UNITS |= {"_s": "s"}

RECEIVERS = {
    "bob": "Bob",
    "strongest": "Strongest Eve",
    "papers-eve": "Paper's Eve",
    "blind": "Blind guess",
}


def escape_mathematics(text: object) -> str:
    """Return a user's text, such that matplotlib does not take it for mathematics."""
    return escape_control_characters(text).replace("$", r"\$")


def format_key(key: str) -> str:
    """Return the title of `key` with its unit, and any mathematics between dollar signs."""
    if key in _NAMES:
        return _NAMES[key]
    if key.endswith("_accuracy"):
        return f"Balanced accuracy of {escape_mathematics(key.removesuffix('_accuracy'))}"
    suffix = next((unit for unit in _UNITS if key.endswith(unit)), "")
    table, *rest = key.removesuffix(suffix).split(".")
    words = [part for part in rest if part != "options"] or [table]
    if table == "bob" or (table == "eves" and rest):
        words = [f"{'Bob' if table == 'bob' else rest[0]}'s", *words[table == "eves" :]]
    elif rest and table not in ("channel", "model", "systems", "defences", "attacks", "losses"):
        words.insert(0, table)
    text = escape_mathematics(" ".join(words).replace("_", " ").replace("snr", "SNR"))
    return text[:1].upper() + text[1:] + (f" ({_UNITS[suffix]})" if suffix else "")


def format_plain_key(key: str) -> str:
    """Return the title of `key` without LaTeX mathematics."""
    return remove_mathematics(format_key(key))


def remove_mathematics(title: str) -> str:
    """Return `title` with its LaTeX mathematics as plain text."""
    return " ".join(title.replace(r"\gamma", "γ").replace("$", "").split())


def format_value(value: object) -> str:
    return f"{value:g}" if type(value) in (int, float) else escape_control_characters(value)


def format_settings(values: dict[str, object]) -> str:
    """Return `values` in short form, such as `distance 500 m, fading rician`."""
    parts = []
    for key, value in values.items():
        suffix = next((unit for unit in _UNITS if key.endswith(unit)), "")
        word = key.removesuffix(suffix).rpartition(".")[2].replace("_", " ")
        parts.append(f"{word} {format_value(value)} {_UNITS.get(suffix, '')}".strip())
    return ", ".join(parts)
