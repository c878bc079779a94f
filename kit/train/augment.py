"""From a batch of audio to augmented tiles, on the training device.

Axes: b samples, n layers, w windows, m mel bands, f frames, k masks.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import pad
from torchaudio.functional import spectrogram

from kit.data.own_code import blamed_on, load_callable
from kit.runtime.audio import RATE_HZ, Floats
from kit.runtime.errors import InputError
from kit.runtime.mel import filter_bank
from kit.train.clips import SILENT
from kit.train.recipe import Recipe
from kit.train.samples import Batch
from kit.train.targets import Targets

# Frames in each FFT. A CPU's buffers should stay in its cache, and a GPU makes a new plan for each new number.
CPU_FRAMES, GPU_FRAMES = 256, 4096
EMPTY_BAND_DB = 30  # below the median band; a recording made at a low rate has nothing above half of it
BACKGROUND_SPREAD = 0.4  # of the random factor's logarithm, about as noise varies within a mel band


class Augmenter:
    """Random numbers come from torch's generator, which the loop seeds for each step."""

    def __init__(
        self, recipe: Recipe, backgrounds: Sequence[Floats], device: torch.device, code: Path = Path()
    ) -> None:
        self.recipe, self.device = recipe, device
        self.window = torch.hann_window(recipe.mel.n_fft, device=device)
        self.filters = torch.from_numpy(filter_bank(recipe.mel).toarray().T).to(device)
        self.backgrounds = [torch.from_numpy(background_mf.T).to(device) for background_mf in backgrounds]
        self.own = [(name, load_callable(name, code)) for name in recipe.augment.own]

    def __call__(self, batch: Batch) -> tuple[Tensor, Targets[Tensor]]:
        power_bwmf, targets = mixup(self.tiles(batch), batch.targets, self.recipe.augment.mixup)
        for name, change in self.own:
            with blamed_on(name):
                changed = change(power_bwmf, targets.labels_wc)
            shapes = [getattr(each, "shape", None) for each in changed] if isinstance(changed, tuple) else None
            if shapes != [power_bwmf.shape, targets.labels_wc.shape]:
                raise InputError(f"{name}: must return the power and the targets, in the shapes that it was given.")
            power_bwmf, targets = changed[0].clamp(min=0), targets._replace(labels_wc=changed[1])
        return power_bwmf, targets

    def tiles(self, batch: Batch) -> Tensor:
        """(b, w, m, f) power. The powers of unrelated sounds add, so mixing needs no waveforms."""
        mel, bands = self.recipe.mel, torch.arange(self.recipe.mel.n_mels, device=self.device)
        layers_nfm = pad(self.power_mel(batch.wave_t), (0, 0, 0, 1))[batch.frames_nf]  # SILENT takes the added zeros
        shifted_nm = (bands + batch.shift_n[:, None]).clamp(0, mel.n_mels - 1)
        layers_nfm = layers_nfm.gather(2, shifted_nm[:, None].expand_as(layers_nfm))
        layers_nfm = at_level(layers_nfm, (batch.frames_nf != SILENT).sum(1), batch.gain_db_n)
        power_bfm = layers_nfm.new_zeros(len(batch.targets.labels_wc), *layers_nfm.shape[1:])
        power_bfm.index_add_(0, batch.sample_n, layers_nfm)
        if self.backgrounds and self.recipe.noise.background:
            power_bfm += self.draw_backgrounds(*power_bfm.shape[:2])
        power_bwmf = power_bfm.unfold(1, mel.tile_frames, mel.window_frames).contiguous()
        for axis in (3, 2) if self.recipe.augment.flip else ():  # within each tile, so that it keeps its targets
            is_flipped_b111 = torch.rand(len(power_bwmf), 1, 1, 1, device=self.device) < self.recipe.augment.flip
            power_bwmf = torch.where(is_flipped_b111, power_bwmf.flip(axis), power_bwmf)
        return self.mask(power_bwmf) if self.recipe.augment.masks else power_bwmf

    def power_mel(self, wave_t: Tensor) -> Tensor:
        """(f, m), with the runtime's filter bank. Frame i begins at sample i * hop, and spare ones follow."""
        n_fft, hop, parts = self.recipe.mel.n_fft, self.recipe.mel.hop, []
        step = hop * (CPU_FRAMES if wave_t.is_cpu else GPU_FRAMES)
        for start in range(0, len(wave_t) - n_fft + 1, step):
            piece_t = wave_t[start : start + step - hop + n_fft]
            piece_t = pad(piece_t, (0, step - hop + n_fft - len(piece_t)))
            spectrum = spectrogram(piece_t, 0, self.window, n_fft, hop, n_fft, None, False, center=False).T
            parts.append((spectrum.real.square() + spectrum.imag.square()) @ self.filters)
        return torch.cat(parts)

    def draw_backgrounds(self, samples: int, frames: int) -> Tensor:
        """(b, f, m): a stretch of a background times random noise, or zeros."""
        settings, stretches = self.recipe.noise, []
        for choice, position in torch.rand(samples, 2).tolist():
            background_fm = self.backgrounds[int(choice * len(self.backgrounds))]
            start = int(position * max(1, len(background_fm) - frames))
            stretches.append(background_fm[(start + torch.arange(frames, device=self.device)) % len(background_fm)])
        power_bfm = torch.stack(stretches)
        level_db_b = power_bfm.new_empty(samples).uniform_(*settings.level_db)
        power_bfm = at_level(power_bfm, torch.full_like(level_db_b, frames), level_db_b)
        is_used_b11 = torch.rand(samples, 1, 1, device=self.device) < settings.background
        return is_used_b11 * power_bfm * (BACKGROUND_SPREAD * torch.randn_like(power_bfm)).exp()

    def mask(self, power_bwmf: Tensor) -> Tensor:
        """Set a few rectangles of each tile to its mean in decibels, which the model's input has at zero."""
        settings, (samples, windows, bands, frames) = self.recipe.augment, power_bwmf.shape

        def ranges(size: int, longest: float) -> Tensor:
            length, place = torch.rand(2, samples, windows, settings.masks, 1, device=self.device)
            length = length * min(size, longest)
            offset = torch.arange(size, device=self.device) - place * (size - length)
            return ((offset >= 0) & (offset < length)).float()

        longest_frames = settings.mask_s * RATE_HZ / self.recipe.mel.hop
        covered_bwmf = ranges(bands, settings.mask_mels).transpose(2, 3) @ ranges(frames, longest_frames) > 0
        floor_bw11 = 1e-8 * power_bwmf.amax((2, 3), keepdim=True)
        return torch.where(
            covered_bwmf, power_bwmf.maximum(floor_bw11).log().mean((2, 3), keepdim=True).exp(), power_bwmf
        )


def mixup(power_bwmf: Tensor, targets: Targets[Tensor], alpha: float) -> tuple[Tensor, Targets[Tensor]]:
    """Tiles and targets, each mixed with another sample's by one share. Tiles mix in decibels."""
    if not alpha:
        return power_bwmf, targets
    share, other_b = float(torch.distributions.Beta(alpha, alpha).sample()), torch.randperm(len(power_bwmf))
    levels_bwmf = (power_bwmf + 1e-8 * power_bwmf.amax((2, 3), keepdim=True) + 1e-30).log()
    levels_bwmf, *mixed = (each[other_b].lerp(each, share) for each in (levels_bwmf, *targets))
    return levels_bwmf.exp(), Targets(*mixed)._replace(taught_wc=targets.taught_wc * targets.taught_wc[other_b])


def at_level(power_nfm: Tensor, frames_n: Tensor, level_db_n: Tensor) -> Tensor:
    """The level is the mean in decibels over the bands, so that rumble in a few of them does not set it."""
    bands_db_nm = 10 * (power_nfm.sum(1) / frames_n.clamp(min=1)[:, None] + 1e-20).log10()
    bands_db_nm = bands_db_nm.maximum(bands_db_nm.median(1, keepdim=True).values - EMPTY_BAND_DB)
    return power_nfm * 10 ** ((level_db_n - bands_db_nm.mean(1)) / 10)[:, None, None]
