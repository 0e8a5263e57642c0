"""Every message, and who may send it."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from ..draws import Draws
from ..roles import ALICE, BOB, CHANNEL, COORDINATOR, JAMMER
from ..scenario.config import (
    BridgeConfig,
    ChannelConfig,
    ComputeConfig,
    DefenceConfig,
    JammerConfig,
    TrainingConfig,
)
from .fields import (
    Covariance,
    Fields,
    Frames,
    Gain,
    Header,
    SharedKey,
    Signal,
    Text,
    WireArray,
    require_tensor,
)
from .specs import AssumedEve, Network, PluginSpec

VERSION = 4
CONSTELLATION = "~constellation"
"""In the answer to Read: the last frame's equalised symbols, for the live view."""
RECORDED = "~recorded/"
"""In the answer to Propagate, before a role: the samples that it sent or heard."""
TRANSMITTERS = (ALICE, JAMMER)


TYPES: dict[str, type[Message]] = {}
"""Each message class by its type on the wire."""


class Message(Fields):
    """The base of all messages. Each subclass declares its `wire_type`."""

    wire_type: ClassVar[str]

    def __init_subclass__(cls, wire_type: str, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.wire_type = wire_type
        TYPES[wire_type] = cls


# From a node to the coordinator.


class Hello(Message, wire_type="hello"):
    """Says that messages for the sender should go to this connection."""

    release: Text
    machine: Text
    """The same for nodes that share cores."""


class Heartbeat(Message, wire_type="beat"):
    """A node is alive. It has its own connection, so that no large message can hold it up."""

    busy: bool


class Hardware(Fields):
    """The device and precision that a node computes with."""

    device: Text
    precision: Text


class Report(Message, wire_type="report"):
    """The one answer to each command."""

    values: dict[str, WireArray]
    compute_s: float
    bytes_sent: int
    bytes_received: int
    """Both since the last report."""
    notes: list[Text] = []
    """What the user should be told."""
    hardware: Hardware | None = None
    """What a node computes on, in its answer to Setup."""
    model_revisions: dict[Text, Text] = {}
    """The revision of each pretrained model that the command loaded, by name."""


class Refused(Message, wire_type="refused"):
    """A node could not read a message, and so cannot tell which session or job it was of."""

    cause: Text


class Failed(Message, wire_type="failed"):
    """A report that a command raised an error."""

    cause: Text
    final: bool
    """Trying again would fail the same way."""


# From the coordinator to a node.


class PendingPeers(Message, wire_type="roll"):
    """Whom the coordinator is waiting for. It has no answer."""

    missing: list[Text]


class Caption(Message, wire_type="caption"):
    """Names the stage that starts, for the node's own screen. It has no answer."""

    stage: Text
    snr_db: list[float]
    """The lowest and the highest."""


class Setup(Message, wire_type="setup"):
    """Starts a session: the node drops its state and whatever it was waiting for."""

    compute: ComputeConfig


class Join(Message, wire_type="join"):
    """Nodes connect to the channel, which waits for all of `peers`."""

    peers: list[str]


class Finish(Message, wire_type="finish"):
    """Ends the session. It has no answer."""

    outcome: Text


class Load(Message, wire_type="load"):
    """Replaces the node's networks."""

    networks: dict[str, Network]
    sample_schema: dict[str, WireArray]
    """The fields of the `SampleSchema`."""
    training: TrainingConfig | None
    """Set when the node's one network is to learn."""
    share: float = Field(gt=0, le=1)
    """The node's share of its machine's cores."""


class Fetch(Message, wire_type="fetch"):
    """Asks for the learning network's state."""

    optimizer: bool


class LossTerm(Fields):
    """A user's loss class with its weight."""

    code: PluginSpec
    weight: float


class Keystream(Fields):
    """Each frame's, under a cipher."""

    nonces: Annotated[WireArray, require_tensor("uint8", 2)]
    """[batch, 12]"""
    key: Annotated[WireArray, require_tensor("uint8", 1)] | None
    slots: list[Text] = []
    """Without a `key`: for each copy of the batch, the name of one that was agreed."""


class Agree(Message, wire_type="agree"):
    """Alice agrees a key with Bob over the channel, and keeps it under `slot`."""

    slot: Text
    seed: int
    radio: ChannelConfig
    assumed: AssumedEve


class Attend(Message, wire_type="attend"):
    """A receiver follows a conversation, and keeps any key that it gets under `slot`."""

    slot: Text


class Transmit(Message, wire_type="transmit"):
    """A command to Alice to encode and send one batch."""

    tokens: Frames
    radio: ChannelConfig
    draws: Draws
    learning_rate: float | None
    """Set if a gradient will come back."""
    defence: DefenceConfig | None
    defence_digest: str = ""
    randomised: bool
    """The encoder also takes random numbers that nobody else knows."""
    key: SharedKey | None = None
    cipher: PluginSpec | None = None
    keystream: Keystream | None = None
    turn: int | None = None
    """Set in a conversation: how many messages it has had before this one."""
    losses: list[LossTerm] = []
    reliable_snr_db: float = 0.0
    """The SNR that most of Bob's frames reach, by the public statistics of his link."""


class MeasureSizes(Message, wire_type="measure_sizes"):
    """Asks Alice for the number of symbols in each sentence's frame, when it is encoded alone."""

    tokens: Frames
    seed: int


class Jam(Message, wire_type="jam"):
    """A command to the jammer to transmit during one batch."""

    learned: bool
    draws: Draws
    learning_rate: float | None


class Site(Fields):
    """Where a receiver's antennas are, seen from Alice."""

    distances_m: list[float] = Field(min_length=1)
    angles_deg: list[float] = Field(min_length=1)
    correlations: list[float] = []
    """Of each one's fading with Bob's."""
    estimates: bool = False
    """An Eve who must estimate her channel from the pilots."""
    spoofing: float = 0.0
    """The power of the pilot that she sends during a sounding, over that of Bob's."""
    coherence_blocks: int | None = Field(default=1, ge=1)
    """Blocks of a conversation for which the fading keeps one value; None means all."""


class Propagate(Message, wire_type="propagate"):
    """A command to the channel to carry one batch."""

    radio: ChannelConfig
    bob_distance_m: float
    bob_angle_deg: float
    jammer: JammerConfig | None
    receivers: dict[str, Site]
    snr_db: Annotated[WireArray, require_tensor("float64", 1)]
    """[batch] γ_T."""
    draws: Draws
    gradient_from: list[str]
    gradient_to: list[str]
    channel_digest: str = ""
    spoofers: dict[str, Site] = {}
    """They take part in a sounding whether or not they listen."""
    bridge: BridgeConfig | None = None
    recorded_rows: list[int] = []
    idle_receivers: list[str] = []
    """Those of `receivers` that run no network: their links are measured, and they get nothing."""
    turn: int | None = None
    """If set, carry a conversation's rounds at the first SNR, until Alice announces the last."""


class Objective(Fields):
    """A receiver's term in the transmitter's loss."""

    weight: float
    cap_nats: float | None


class BatchContext(Fields):
    """What a receiver knows of the next frames before it hears them."""

    length: int = Field(ge=1)
    """Tokens in each."""
    seed: int
    """For the receiver's own randomness."""
    keys: dict[str, SharedKey] = {}
    """By network: the system's key for one that knows it, and a random guess for any other."""
    cipher: PluginSpec | None = None
    keystreams: dict[str, Keystream | None] = {}
    """By network, if the frames are enciphered; None for one that has no way to the key."""
    turn: int | None = None
    frame_count: int = Field(default=0, ge=0)
    """In a conversation: its earlier messages, and the frames to answer for."""
    reliable_snr_db: float = 0.0
    size_varies: bool = False
    """Sentences of one length have frames of different sizes under this system."""


class Train(Message, wire_type="train"):
    """A command to a receiver to compute its loss on the next frames."""

    batch_context: BatchContext
    tokens: Frames
    size: int = Field(ge=1)
    """Sentences in the whole batch."""
    learning_rate: float | None
    """Set if the receiver learns."""
    objective: Objective | None
    """Set when the gradient goes back."""
    sampled: bool = False
    """The softmax may be sampled."""
    checked_rows: int = Field(default=0, ge=0)
    """If it is: how many sentences' exact loss to report."""
    labels: Annotated[WireArray, require_tensor("int64", 2)] | None = None
    """[batch, attributes] each frame's classes, or -1 where one is unknown."""
    losses: list[LossTerm] = []


class Read(Message, wire_type="read"):
    """Decode the next frames with each network. It says nothing of what they hold."""

    batch_context: BatchContext
    shortlist: bool = False
    """The built-in decoder may search a shortlist of tokens, and not the whole vocabulary."""


class Pick(Message, wire_type="pick"):
    """For each network, K candidates for each sentence: [batch × K, length]."""

    batch_context: BatchContext
    candidates: dict[str, Frames]
    repeats: int = Field(ge=1)


class Measure(Message, wire_type="measure"):
    """Have each network `score` the `sentences`, and give its `loss` on the `tokens` sent."""

    batch_context: BatchContext
    methods: dict[str, list[Text]]
    sentences: Frames
    tokens: Frames


class Classify(Message, wire_type="classify"):
    """Each network gives the log-probabilities of the next frames' attributes."""

    batch_context: BatchContext


class Play(Message, wire_type="play"):
    """Each of the next frames carries one of `messages`, in the chosen-plaintext game."""

    batch_context: BatchContext
    attack: str
    messages: Frames
    labels: Annotated[WireArray, require_tensor("int64", 1)] | None
    """[batch] each frame's message, unless the frames are a test."""
    ends_round: bool
    """The attack now learns from the round's frames or, in a test, classifies them."""


# Between the channel and the other nodes.


class Sound(Message, wire_type="sound"):
    """Alice asks what Bob's link will be in each of the next fading blocks."""

    antennas: int = Field(ge=1, le=64)
    blocks: int = Field(ge=1, le=1024)
    rows: int = Field(default=1, ge=1, le=1 << 16)
    assumed_distance_m: float = Field(default=1.0, ge=1)
    """In a conversation: how many frames to sound, and where she assumes Eve to be."""


class Sounding(Message, wire_type="sounding"):
    """Alice's estimates of Bob's link in the next fading blocks."""

    gains: Annotated[WireArray, require_tensor("complex64", 4)]
    """[batch, blocks, subcarriers, antennas] estimates at full power, over unit noise."""
    ranks: Annotated[WireArray, require_tensor("float64", 2)]
    """[batch, blocks] the share of all blocks whose estimate is weaker."""
    assumed_snr: float
    line_of_sight_share: float
    """Public statistics: the mean SNR at the assumed distance, and its direct share."""


class Slot(Message, wire_type="slot"):
    """Tells the jammer how long Alice's frames are."""

    symbols: int = Field(ge=1)


class Frame(Message, wire_type="frame"):
    """A transmitter's signal at its antennas."""

    signal: Signal
    beam: Gain
    """The weights that put the encoder's symbols on the antennas, by subcarrier."""
    noise: Covariance | None
    """Of whatever else the signal holds."""
    idle: Annotated[WireArray, require_tensor("int64", 1)] | None = None
    """[batch] sounded blocks to let pass before each sentence."""
    header: Header = None


class Reception(Message, wire_type="reception"):
    """What a receiver's antennas picked up, with what it knows of its channel."""

    signal: Signal
    gain: Gain | None
    """By symbol. None for a receiver who must estimate it."""
    covariance: Covariance
    """Of interference plus noise."""
    radio: ChannelConfig | None = None
    """Set if the frames hold pilots."""
    header: Header = None


class Announce(Message, wire_type="announce"):
    """What Alice says in public during a conversation. Every receiver gets it."""

    values: dict[str, WireArray]
    last: bool


class Feedback(Message, wire_type="feedback"):
    """Bob's public answer: which blocks passed their CRC, or whether the tag matches."""

    passed: Annotated[WireArray, require_tensor("bool", 1)]


class Gradient(Message, wire_type="gradient"):
    """The loss's gradient with respect to a sent or received signal."""

    signal: Signal


def list_permitted_types(sender: str, receiver: str) -> tuple[type[Message], ...]:
    """Return what the holder of one role's key may send to another role."""
    if sender == COORDINATOR:
        work: dict[str, tuple[type[Message], ...]] = {
            ALICE: (Transmit, Agree, MeasureSizes),
            JAMMER: (Jam,),
            CHANNEL: (Propagate,),
        }
        return (
            PendingPeers,
            Caption,
            Setup,
            Join,
            Finish,
            Load,
            Fetch,
            *work.get(receiver, (Train, Read, Pick, Measure, Classify, Play, Attend)),
        )
    if receiver == COORDINATOR:
        return (Hello, Heartbeat, Report, Failed, Refused)
    if sender == CHANNEL:
        if receiver in TRANSMITTERS:
            return (Sounding if receiver == ALICE else Slot, Gradient, Feedback)
        return (Reception, Announce, Feedback)
    on_air: dict[str, tuple[type[Message], ...]] = {
        ALICE: (Sound, Frame, Announce),
        JAMMER: (Frame,),
        BOB: (Gradient, Feedback),
    }
    return (Hello, *on_air.get(sender, (Gradient,)))
