"""Image scores, codes and closed-form attacks, against other libraries and closed forms."""

import numpy as np
import pytest
import skimage.data
import skimage.metrics
import torch

from deepssc.nodes.attacks.secret_encoder import simulate_reception
from deepssc.nodes.modalities.image.attacks.gaussian_model import GaussianModel, Moments, get_reals
from deepssc.nodes.modalities.image.data.tiles import split_into_tiles
from deepssc.nodes.modalities.image.metrics import compute_mean_image_scores
from deepssc.nodes.modalities.image.systems.linear_code import LinearDecoder, LinearEncoder
from deepssc.nodes.modalities.image.systems.webp import compress_tile, decompress_tile
from deepssc.nodes.modalities.image.systems.webp_ldpc import WebpCodec
from deepssc.nodes.networks.schema import ImageSchema
from deepssc.nodes.runtime.optimizer import Optimizer
from deepssc.nodes.systems import reliable_snr_db
from deepssc.shared.scenario.config import TrainingConfig

PHOTO = skimage.data.astronaut()[:200, 150:330]


@pytest.mark.parametrize("side", [32, 180])
def test_psnr_and_ssim_are_those_of_scikit_image(side):
    sent = PHOTO[:side, :side]
    noisy = (
        (sent + np.random.default_rng(0).normal(0, 12, sent.shape)).clip(0, 255).astype(np.uint8)
    )
    scores = compute_mean_image_scores([sent], [noisy])
    assert scores["psnr_db"] == pytest.approx(skimage.metrics.peak_signal_noise_ratio(sent, noisy))
    expected = skimage.metrics.structural_similarity(
        sent, noisy, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert scores["ssim"] == pytest.approx(expected, abs=1e-3)
    assert ("ms_ssim" in scores) == (side == 180)


def test_scores_are_finite_for_equal_opposite_and_tiny_images():
    equal = compute_mean_image_scores([PHOTO], [PHOTO])
    assert equal == pytest.approx({"psnr_db": 60, "ssim": 1, "ms_ssim": 1, "pooled_psnr_db": 60})
    assert compute_mean_image_scores([PHOTO], [255 - PHOTO])["ms_ssim"] == 0
    assert compute_mean_image_scores([PHOTO[:1, :2]], [PHOTO[:1, :2]])["ssim"] == pytest.approx(
        1, abs=1e-3
    )


def test_the_linear_code_and_the_regression_reach_the_gaussian_mmse():
    torch.manual_seed(0)
    variances = 0.02 / (1 + torch.arange(768.0) / 40)
    schema = ImageSchema(np.zeros((3, 16, 16), np.float32), variances.diag().numpy())
    tiles = (torch.randn(6000, 768) * variances.sqrt()).view(-1, 3, 16, 16)
    reals = LinearEncoder(schema, 128)(tiles)
    symbols = torch.view_as_complex(reals.view(-1, 128, 2))
    np.testing.assert_allclose(symbols.abs().square().mean(1), 1, rtol=1e-4)
    sent = variances[:255]
    snr = 10 * (31 / 32) * sent.sqrt() / sent.sqrt().mean()
    expected = float(((sent / (1 + snr)).sum() + variances[255:].sum()) / 768)
    heard = simulate_reception(symbols[:500], 3, 10.0)
    moments = Moments(256, 768)
    moments.add_frames(get_reals(symbols[500:]), tiles[500:])
    for estimates, tolerance in (
        (LinearDecoder(schema, 128)(heard), 0.03),
        (GaussianModel(moments, (3, 16, 16)).estimate_tiles(heard), 0.06),
    ):
        assert (estimates - tiles[:500]).square().mean().item() == pytest.approx(
            expected, rel=tolerance
        )


def test_webp_fills_any_budget_and_improves_with_it():
    tile = split_into_tiles(PHOTO, 32)[14]
    errors = []
    for byte_count in (4, 40, 150, 600):
        data = compress_tile(tile, byte_count)
        assert len(data) == byte_count
        errors.append(np.square(decompress_tile(data, 32) - tile.astype(float)).mean())
    assert errors == sorted(set(errors), reverse=True)
    assert errors[-1] < 20


@pytest.mark.parametrize("snr_db", [-4, 3, 10, 18])
def test_webp_ldpc_decodes_at_its_snr_and_not_4_db_below(snr_db):
    tiles = torch.tensor(split_into_tiles(PHOTO, 32)[:12]) / 255
    codec = WebpCodec(ImageSchema(np.zeros((3, 32, 32), np.float32), np.eye(768)), 512)
    with reliable_snr_db.set(snr_db):
        symbols = codec(tiles)
        decoded_counts = [
            int(
                codec.decode(simulate_reception(symbols, 3, 10 ** (db / 10)))
                .flatten(1)
                .any(1)
                .sum()
            )
            for db in (snr_db, snr_db - 4)
        ]
    assert decoded_counts[0] >= 11
    assert decoded_counts[1] == 0


def test_muon_steps_as_torchs_does():
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(4, 8, 3)
    reference = torch.nn.Parameter(layer.weight.detach().flatten(1).clone())
    start = reference.detach().clone()
    ours = Optimizer(layer, TrainingConfig(optimizer="muon", clip=0.0), {})
    theirs = torch.optim.Muon([reference], 0.01, 0, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        reference.grad = torch.randn(8, 36)
        layer.weight.grad = reference.grad.view(8, 4, 3, 3).clone()
        layer.bias.grad = torch.ones(8)
        ours.update_weights(0.01)
        theirs.step()
    assert (layer.weight.flatten(1) - reference).norm() < 0.03 * (reference - start).norm()
