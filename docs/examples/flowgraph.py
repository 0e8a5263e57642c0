"""A GNU Radio flowgraph for the bridge: a delay, frequency and clock offsets, and noise.

Run it with the Python that has GNU Radio. To use an SDR, put its sink and source in place of the
delay and the channel model.
"""

import argparse

from gnuradio import blocks, channels, gr, zeromq

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--snr-db", type=float, default=24, help="at full scale: bridge.snr_db")
parser.add_argument("--delay", type=int, default=1001, help="in samples")
parser.add_argument("--offset", type=float, default=0.003, help="in cycles a sample")
parser.add_argument("--clock-ppm", type=float, default=20, help="offset of the sample clocks")
parser.add_argument("--send-port", type=int, default=5555)
parser.add_argument("--receive-port", type=int, default=5556)
options = parser.parse_args()

size, graph = gr.sizeof_gr_complex, gr.top_block()
# At full scale the samples have an RMS of 0.25, and a symbol is 4 samples, so its energy is 0.25.
noise_voltage = 0.5 * 10 ** (-options.snr_db / 20)
chain = [
    zeromq.pull_source(size, 1, f"tcp://127.0.0.1:{options.send_port}", 10),
    blocks.delay(size, options.delay),
    channels.channel_model(
        noise_voltage, options.offset, 1 + 1e-6 * options.clock_ppm, [0.6 + 0.8j]
    ),
    zeromq.push_sink(size, 1, f"tcp://127.0.0.1:{options.receive_port}", 10),
]
graph.connect(*chain)
graph.run()
