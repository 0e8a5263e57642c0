"""A receiver. Bob and each Eve run this same code, with different objectives."""

import numpy as np
import torch
from torch import Tensor, nn

from ..shared.arrays import Arrays
from ..shared.roles import BOB
from ..shared.wire.messages import (
    CONSTELLATION,
    Attend,
    BatchContext,
    Classify,
    Gradient,
    Measure,
    Message,
    Pick,
    Play,
    Read,
    Reception,
    Train,
)
from ..shared.wire.specs import Network
from . import losses
from .attacks import Attack
from .attacks.distinguisher import Distinguisher
from .defences.cipher import KEY_BITS, FrameKeys, load_cipher
from .networks.decoder import Heard
from .networks.output import enable_approximation
from .radio.combining import equalise_signal
from .radio.transcript import Transcript
from .runtime import output_validation
from .runtime.model_factory import build_attack
from .runtime.network_node import NetworkNode
from .runtime.optimizer import require_finite
from .systems import reliable_snr_db


class Receiver(NetworkNode):
    """The node of Bob or of an Eve."""

    def build_networks(self, networks: dict[str, Network]) -> list[nn.Module]:
        self.receivers = {}  # Frees the last networks before the next are built.
        for name, network in networks.items():
            self.receivers[name] = build_attack(network, self.schema, self.compute.device)
            self.node.model_revisions |= self.receivers[name].model_revisions
        return [receiver.network for receiver in self.receivers.values()]

    def execute_command(self, command: Message) -> Arrays:
        if isinstance(command, Attend):
            bits = self._receive_conversation(turn=0).get_prefix()
            self.agreed[command.slot] = (
                np.packbits(bits).tobytes() if len(bits) == KEY_BITS else None
            )
            return {}
        assert isinstance(command, Train | Read | Pick | Measure | Classify | Play)
        batch_context = command.batch_context
        reliable_snr_db.set(batch_context.reliable_snr_db)
        signal, heard = self._receive_signal(
            batch_context, isinstance(command, Train) and command.objective is not None
        )
        deciphered: dict[bool, Heard] = {}
        answers: dict[str, Tensor] = {}
        for name in [command.attack] if isinstance(command, Play) else self.receivers:
            receiver = self.receivers[name]
            key = (
                self.compute.to_tensor(batch_context.keys[name])
                if name in batch_context.keys
                else None
            )
            received = heard
            if batch_context.cipher:
                stream = batch_context.keystreams[name]
                header_bits = receiver.system.header_bits
                keys = self.get_cipher_keys(stream) if stream else []
                if any(keys) not in deciphered:
                    frame_keys = FrameKeys(keys, stream.nonces) if stream and any(keys) else None
                    deciphered[any(keys)] = load_cipher(batch_context.cipher).decrypt_frames(
                        heard, header_bits, frame_keys, receiver.system.constellation
                    )
                received = deciphered[any(keys)]
            received = received._replace(key=key)
            if receiver.uses_system_scale and (scale := receiver.system.design.amplitude) != 1:
                received = received._replace(symbols=scale * received.symbols)
            self.prepare_step(batch_context.seed, isinstance(command, Train))
            if isinstance(command, Train):
                return self._run_training_step(command, name, signal, received)
            # A copy, so that a network that alters its input cannot affect the next.
            received = received._replace(
                symbols=received.symbols.clone(), sinr=received.sinr.clone()
            )
            with (
                torch.no_grad(),
                self.compute.enable_autocast(self._should_autocast(receiver, received)),
            ):
                answers |= self._compute_answer(command, name, received)
        answers[CONSTELLATION] = (
            heard.transcript.constellation if heard.transcript else heard.symbols[-1, :160]
        )
        values = {name: answer.numpy(force=True) for name, answer in answers.items()}
        if isinstance(command, Read):
            self.node.activity.sentences = {name: values[name][-1] for name in self.receivers}
        return values

    def _receive_conversation(self, turn: int) -> Transcript:
        if not turn:
            self._transcript = Transcript(self.node, is_bob=self.node.bundle.role == BOB)
        self._transcript.receive_message()
        return self._transcript

    def _should_autocast(self, receiver: Attack, heard: Heard) -> bool:
        tokens = len(heard.sinr) * self.schema.count_positions(heard.length)
        return receiver.mixed_precision and self.compute.should_cast(receiver.network, tokens)

    def _receive_signal(
        self, batch_context: BatchContext, with_gradient: bool
    ) -> tuple[Tensor, Heard]:
        """Return the signal at the antennas, and what the decoders get."""
        if batch_context.turn is not None:
            empty = torch.zeros(batch_context.frame_count, 0)
            heard = Heard(
                symbols=empty.to(torch.cfloat),
                sinr=empty.sum(1),
                length=batch_context.length,
                transcript=self._receive_conversation(batch_context.turn),
            )
            return empty, heard
        reception = self.node.receive_message(Reception)
        signal = self.compute.to_tensor(reception.signal).requires_grad_(with_gradient)
        heard = equalise_signal(signal, reception)
        self.node.activity.sinr = {self.node.bundle.role: heard.sinr.numpy(force=True)}
        header = None if reception.header is None else self.compute.to_tensor(reception.header)
        return signal, heard._replace(
            header=header, length=batch_context.length, size_varies=batch_context.size_varies
        )

    def _compute_answer(
        self, command: Read | Pick | Measure | Classify | Play, name: str, heard: Heard
    ) -> dict[str, Tensor]:
        receiver = self.receivers[name]
        rows = len(heard.sinr)
        if isinstance(command, Read):
            with enable_approximation("shortlist", command.shortlist):
                tokens = output_validation.decode_frames(name, receiver, heard)
            diagnostics = receiver.diagnostics.items()
            return {name: tokens} | {f"{name}/{k}": torch.full((rows,), v) for k, v in diagnostics}
        if isinstance(command, Classify):
            by_attribute = output_validation.classify_frames(name, receiver, heard)
            return {f"{name}/{index}": values for index, values in by_attribute.items()}
        if isinstance(command, Play):
            assert isinstance(receiver, Distinguisher)
            labels = None if command.labels is None else torch.from_numpy(command.labels)
            receiver.observe_frames(heard, self.compute.to_tensor(command.messages), labels)
            return receiver.finish_round() if command.ends_round else {}
        if isinstance(command, Pick):
            candidates = torch.cat(
                [self.compute.to_tensor(command.candidates[name])] * command.repeats
            )
            return {
                name: output_validation.select_candidates(
                    name, receiver, heard, candidates.unflatten(0, (rows, -1))
                )
            }
        answers = {}
        if "score" in command.methods[name]:
            sentences = self.compute.to_tensor(command.sentences)
            answers[f"{name}/score"] = output_validation.score_sentences(
                name, receiver, heard, sentences
            )
        if "loss" in command.methods[name]:
            tokens = torch.cat(
                [self.compute.to_tensor(command.tokens)] * (rows // len(command.tokens))
            )
            answers[f"{name}/loss"] = output_validation.compute_sentence_nats(
                name, receiver, heard, tokens
            )
        return answers

    def _run_training_step(self, command: Train, name: str, signal: Tensor, heard: Heard) -> Arrays:
        receiver = self.receivers[name]
        tokens = self.compute.to_tensor(command.tokens)
        if command.labels is not None:
            heard = heard._replace(labels=self.compute.to_tensor(command.labels))
        shares = self.schema.build_loss_mask(tokens)
        shares /= shares.sum(1, keepdim=True)
        mixed = self._should_autocast(receiver, heard)
        with (
            self.compute.enable_autocast(mixed),
            enable_approximation("sampled softmax", command.sampled),
        ):
            loss, nats = output_validation.compute_losses(
                name, receiver, heard, tokens, shares / command.size
            )
        is_bob = self.node.bundle.role == BOB
        if command.losses and is_bob:
            logits = receiver.decoder.logits(heard, tokens)
            extra_loss = losses.sum_loss_terms(
                command.losses, len(tokens), lambda f: f.at_bob(logits, tokens, heard)
            )
            loss = loss + extra_loss / command.size
        require_finite(loss, "loss")
        sentence_losses = (nats.detach() * shares).sum(1)
        if loss.requires_grad:
            loss.backward()
        if objective := command.objective:
            # Sentences do not interact, so the gradient of the weighted, capped term is that of
            # the receiver's own loss, scaled sentence by sentence.
            gradient = torch.zeros_like(signal) if signal.grad is None else signal.grad
            cap = torch.inf if objective.cap_nats is None else objective.cap_nats
            factors = objective.weight * (sentence_losses < cap)
            if command.losses and not is_bob:
                factors = factors + losses.differentiate_eve_terms(
                    command.losses, sentence_losses, tokens
                )
            self.node.send(Gradient(signal=(gradient * factors[:, None, None]).numpy(force=True)))
        if command.sampled:  # Only an exact loss is reported, so it is taken of a few sentences.
            rows = slice(command.checked_rows)
            sentence_losses = sentence_losses[:0]
            if command.checked_rows:
                with torch.no_grad(), self.compute.enable_autocast(mixed):
                    checked = heard.select_rows(rows), tokens[rows], shares[rows]
                    nats = output_validation.compute_losses(name, receiver, *checked)[1]
                sentence_losses = (nats * shares[rows]).sum(1)
        if command.learning_rate is not None:
            self.optimizer.update_weights(command.learning_rate)
        return {"loss": sentence_losses.numpy(force=True)} if len(sentence_losses) else {}
