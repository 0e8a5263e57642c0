"""The commands that carry one batch from Alice to the receivers."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ....shared.arrays import Array
from ....shared.draws import Draws, create_generator, derive_seed
from ....shared.radio.statistics import compute_fading_margin_db
from ....shared.roles import ALICE, BOB, CHANNEL, JAMMER
from ....shared.wire.messages import (
    TRANSMITTERS,
    Attend,
    BatchContext,
    Jam,
    Keystream,
    LossTerm,
    Message,
    Propagate,
    Transmit,
)
from ..planning.stages import ReceiverSpec, Setting, Snapshot
from .system_keys import draw_system_key, estimate_channel_key

DrawKey = tuple[str | int, ...]


def get_key_slot(snr_db: float) -> str:
    """Return the name of the key that is agreed at `snr_db`. Each SNR has a separate key."""
    return repr(float(snr_db))


def group_by_role(receivers: Mapping[str, ReceiverSpec]) -> dict[str, dict[str, Snapshot]]:
    held: dict[str, dict[str, Snapshot]] = {}
    for name, receiver in receivers.items():
        held.setdefault(receiver.role, {})[name] = receiver.network
    return held


@dataclass(frozen=True)
class Transmission:
    """One batch, with everything that determines its commands."""

    setting: Setting
    key: DrawKey
    """Equal keys meet equal fading and noise."""
    tokens: Array
    """[batch, length]"""
    snr_db: Array
    """[repeats × batch]: the batch is sent that many times."""
    first_copy: int = 0
    """How many times it has been sent before, at other SNRs."""
    rows: slice = field(default_factory=lambda: slice(None))
    """This chain's share of the batch."""
    turn: int | None = None
    """Set in a conversation: how many messages it has had before this one."""
    recorded_rows: tuple[int, ...] = ()
    """The frames whose samples the channel reports; of a conversation, each round's blocks."""
    measures_all_links: bool = False
    """The channel also reports the link of each Eve who runs no network on this batch."""
    size_varies: bool = False

    def create_draws(self, purpose: str) -> Draws:
        size = len(self.tokens)
        start, stop, _ = self.rows.indices(size)
        return Draws(
            seed=derive_seed(self.setting.seed, purpose, *self.key),
            size=size,
            start=start,
            stop=stop,
            repeats=len(self.snr_db) // size,
            first_copy=self.first_copy,
        )

    def build_commands(
        self,
        receivers: Iterable[str],
        learning_rates: Mapping[str, float] | None = None,
        losses: Iterable[LossTerm] = (),
    ) -> dict[str, Message]:
        """Return the commands for the transmitters and the channel."""
        setting = self.setting
        rates = learning_rates or {}
        receivers = list(receivers)
        learning = [role for role in TRANSMITTERS if role in rates]
        idle_receivers = []
        if self.measures_all_links:
            idle_receivers = [role for role in setting.sites if role not in (BOB, *receivers)]
        commands: dict[str, Message] = {
            ALICE: Transmit(
                tokens=self.tokens[self.rows],
                radio=setting.radio,
                draws=self.create_draws(ALICE),
                learning_rate=rates.get(ALICE),
                defence=setting.defence,
                defence_digest=setting.defence_digest,
                randomised=setting.randomised,
                key=self.draw_key(ALICE) if setting.system.key_size else None,
                cipher=setting.cipher_code,
                keystream=self._keystream if setting.cipher else None,
                turn=self.turn,
                losses=list(losses),
                reliable_snr_db=self._reliable_snr_db,
            ),
            CHANNEL: Propagate(
                radio=setting.radio,
                bob_distance_m=setting.bob.distance_m,
                bob_angle_deg=setting.bob.angle_deg,
                jammer=setting.jammer,
                receivers={role: setting.sites[role] for role in receivers + idle_receivers},
                idle_receivers=idle_receivers,
                snr_db=self._chain_snr_db,
                draws=self.create_draws(CHANNEL),
                gradient_from=receivers if learning else [],
                gradient_to=learning,
                channel_digest=setting.channel.digest,
                spoofers=setting.spoofers,
                bridge=setting.bridge,
                recorded_rows=list(self.recorded_rows),
                turn=self.turn,
            ),
        }
        if self.turn is not None and BOB not in receivers:  # Alice needs his answers.
            return self.build_commands([BOB, *receivers]) | {BOB: Attend(slot="")}
        if setting.jammer:
            commands[JAMMER] = Jam(
                learned=setting.jammer.kind == "learned",
                draws=self.create_draws(JAMMER),
                learning_rate=rates.get(JAMMER),
            )
        return commands

    def build_batch_context(self, role: str, networks: Mapping[str, Snapshot]) -> BatchContext:
        keyed = networks if self.setting.system.key_size else {}
        return BatchContext(
            length=self.tokens.shape[1],
            turn=self.turn,
            frame_count=0 if self.turn is None else len(self.tokens),
            size_varies=self.size_varies,
            reliable_snr_db=self._reliable_snr_db,
            cipher=self.setting.cipher_code,
            keystreams={
                name: self._keystream if snapshot.knows_key or cipher.key == "channel" else None
                for name, snapshot in networks.items()
            }
            if (cipher := self.setting.cipher)
            else {},
            seed=derive_seed(self.setting.seed, "receiver", role, *self.key),
            keys={n: self.draw_key(role, snapshot.knows_key) for n, snapshot in keyed.items()},
        )

    @cached_property
    def _keystream(self) -> Keystream:
        """A nonce depends on all that its frame does, so it recurs only with that very frame."""
        setting = self.setting
        draws = self.create_draws(ALICE)
        cipher = self.setting.cipher
        assert cipher is not None
        nonces: Array = np.zeros((draws.repeats, len(self.tokens), 12), np.uint8)
        if not cipher.reuse_keystream:
            for copy, item in enumerate(nonces, self.first_copy):
                content = hashlib.sha256(self.tokens.tobytes()).hexdigest()
                drawn = create_generator(draws.seed, "nonces", setting.cipher_salt, content, copy)
                item[:] = drawn.integers(256, size=item.shape)
        nonces = nonces[:, self.rows].reshape(-1, 12)
        if cipher.key == "shared":
            key = create_generator(setting.seed, "cipher key").integers(
                256, size=32, dtype=np.uint8
            )
            return Keystream(nonces=nonces, key=key)
        slots = [get_key_slot(snr_db) for snr_db in self.snr_db[:: len(self.tokens)].tolist()]
        return Keystream(nonces=nonces, key=None, slots=slots)

    def draw_key(self, role: str, knows_key: bool = True) -> Array:
        """Return the system's key [rows, key_size] as `role` has it, which may be a guess."""
        if self.setting.system.key_source == "csi":
            owner = BOB if knows_key and role != ALICE else role
            return estimate_channel_key(
                self.setting, self.create_draws("key"), owner, self._chain_snr_db
            )
        purpose = "key" if knows_key else "guess"
        return draw_system_key(self.setting, self.create_draws(purpose), purpose)

    @property
    def _reliable_snr_db(self) -> float:
        """The SNR that most of Bob's frames reach, at the first frame's γ_T."""
        if not self.setting.is_image:
            return 0.0
        snr_db = float(self.snr_db[0]) - compute_fading_margin_db(self.setting.radio)
        defence = self.setting.defence
        if defence is None:
            return snr_db
        # A beam adds the antennas' gains, and the defence then limits Bob's SNR.
        return min(snr_db + 10 * math.log10(defence.antennas), defence.target_snr_db)

    @property
    def _chain_snr_db(self) -> Array:
        return self.snr_db.reshape(-1, len(self.tokens))[:, self.rows].ravel().astype(float)
