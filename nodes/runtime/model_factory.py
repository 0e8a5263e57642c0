"""From a message's design and weights to something that runs."""

import torch
from torch import nn

from ...shared import plugins
from ...shared.arrays import Arrays
from ...shared.errors import RunError
from ...shared.wire.specs import Network
from ..attacks import Attack
from ..attacks.decoder import DecoderAttack
from ..modalities.image.systems.tile_reader import TileReader
from ..modalities.text.attacks.bare_module import BareModule
from ..modalities.text.systems.logits_reader import LogitsReader
from ..networks.pattern import Pattern
from ..networks.reader import ModuleReader, Reader
from ..networks.schema import ImageSchema, SampleSchema
from ..networks.weights import WEIGHTS, extract_weights, load_strictly
from ..systems import System
from ..systems.transmitter import Transmitter

CPU = torch.device("cpu")


def build_system(network: Network, schema: SampleSchema) -> System:
    design = network.design.system
    kind = plugins.resolve_class(design.code, System)
    if not kind.knows_text:
        return kind(design, schema)
    return kind(
        design, schema, network.text or next((n.text for n in network.granted.values()), None)
    )


def build_transmitter(
    network: Network, schema: SampleSchema, device: torch.device = CPU
) -> Transmitter:
    system = _build_seeded_system(network, schema)
    module = _require_module(system.encoder(), f"{type(system).__name__}.encoder()")
    _restore_weights(module, network, device, f"{type(system).__name__}'s encoder")
    return Transmitter(module, system, network.design.randomised)


def build_reader(network: Network, schema: SampleSchema, device: torch.device = CPU) -> Reader:
    system = _build_seeded_system(network, schema)
    module = _require_module(system.decoder(), f"{type(system).__name__}.decoder()")
    adapter = TileReader if isinstance(schema, ImageSchema) else LogitsReader
    reader = module if isinstance(module, Reader) else adapter(module, system)
    _restore_weights(reader, network, device, f"{type(system).__name__}'s decoder")
    return reader


def build_pattern(network: Network, device: torch.device = CPU) -> Pattern:
    torch.manual_seed(network.design.seed)
    pattern = Pattern(network.design.system.model)
    _restore_weights(pattern, network, device, "the jammer")
    return pattern


def build_attack(network: Network, schema: SampleSchema, device: torch.device = CPU) -> Attack:
    """Build a receiver's network. Bob is an attack that holds his decoder, so all are alike."""
    system = build_system(network, schema)
    if (code := network.design.attack) is None:
        decoder = build_reader(network, schema, device)
        return DecoderAttack(system, {}, device, {"decoder": decoder, "is_bob": True})
    granted: dict[str, object] = {"text": network.text} if network.text else {}
    granted["is_bob"] = network.design.part == "decoder"
    granted["cipher_code"] = network.design.cipher
    if "encoder" in network.granted:
        granted["encoder"] = build_transmitter(network.granted["encoder"], schema, device)
    if "decoder" in network.granted:
        granted["decoder"] = build_reader(network.granted["decoder"], schema, device)
    kind: type[Attack]
    if plugins.is_custom(code.kind) and not issubclass(
        custom := plugins.load_custom_class(code), Attack
    ):
        given = network.granted["decoder"]
        kind = BareModule
        inherits = bool(given.state) or given.design.system.codebook_seed is not None
        granted |= {"module_class": custom, "inherits": inherits}
    else:
        kind = plugins.resolve_class(code, Attack)
    if kind.uses_system_scale and isinstance(encoder := granted.get("encoder"), Transmitter):
        encoder.output_scale = system.design.amplitude
    torch.manual_seed(network.design.seed)
    attack = kind(system, code.options, device, granted)
    if network.design.is_imported and network.state:
        network = network.model_copy(update={"state": _select_imported(attack, network.state)})
    _restore_weights(attack.network, network, device, code.kind.rpartition(":")[2])
    return attack


def _select_imported(attack: Attack, state: Arrays) -> Arrays:
    """Return the weights that `attack` has, whose names omit the wrapper of a user's decoder."""
    wrappers = [n for n, m in attack.network.named_modules() if isinstance(m, ModuleReader)]
    selected = {}
    for name in attack.network.state_dict():
        bare_name = name
        for wrapper in wrappers:
            if name.startswith(prefix := f"{wrapper}.module.".lstrip(".")):
                bare_name = prefix.removesuffix("module.") + name.removeprefix(prefix)
        array = state.get(WEIGHTS + name, state.get(WEIGHTS + bare_name))
        if array is None:
            raise RunError(
                f"the attack's weights lack {bare_name}; map that name with the attack's prefixes"
            )
        selected[WEIGHTS + name] = array
    if not selected:
        raise RunError("the attack is given weights, and setup() keeps no module to take them")
    return selected


def _build_seeded_system(network: Network, schema: SampleSchema) -> System:
    system = build_system(network, schema)
    torch.manual_seed(network.design.seed)
    return system


def _require_module(made: object, maker: str) -> nn.Module:
    if not isinstance(made, nn.Module):
        raise RunError(f"{maker} must return a torch.nn.Module, not {type(made).__name__}")
    return made


def _restore_weights(module: nn.Module, network: Network, device: torch.device, owner: str) -> None:
    if network.state:
        load_strictly(module, extract_weights(network.state), owner)
    module.to(device).eval()
