"""Download the pretrained models that the tests load, so that no test depends on a download."""

import sys
import time

from deepssc.shared.extras import limit_hub_timeouts

MODEL_NAMES = ("distilbert/distilgpt2", "sentence-transformers/all-MiniLM-L6-v2")
FILE_PATTERNS = ["*.json", "*.txt", "model.safetensors"]
RETRY_DELAYS_S = (2, 10, 30)


def fetch_model(name, download, retry_delays_s=RETRY_DELAYS_S):
    """Call `download` for the model `name` until it succeeds, or exit with the last error."""
    for delay_s in (0, *retry_delays_s):
        time.sleep(delay_s)
        try:
            download(name, allow_patterns=FILE_PATTERNS, ignore_patterns=["coreml/*"])
        except Exception as error:  # The hub client raises the errors of several HTTP libraries.
            print(f"Download of {name} failed: {error}", file=sys.stderr)
        else:
            return
    sys.exit(
        f"The tests need the model {name}, and {len(retry_delays_s) + 1} downloads from "
        "huggingface.co failed. Check the network and run make again."
    )


if __name__ == "__main__":
    limit_hub_timeouts()
    from huggingface_hub import snapshot_download

    for model_name in MODEL_NAMES:
        fetch_model(model_name, snapshot_download)
