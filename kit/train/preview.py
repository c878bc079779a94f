"""A picture of what training hears: samples without and with each augmentation, and a soundscape's background."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from kit.data.backgrounds import background_sources, extract_backgrounds, fourier_filter, read_soundscape
from kit.data.crops import CropReader
from kit.data.pictures import new_figure
from kit.runtime.audio import RATE_HZ, Floats, has_sound
from kit.runtime.mel import MelSpec
from kit.train.augment import Augmenter
from kit.train.material import Material
from kit.train.recipe import Recipe
from kit.train.samples import Samples

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHOWN_DB = 60
BACKGROUNDS = 4
PLAIN: dict[str, dict[str, Any]] = {
    "augment": {"mix": [], "gain_db": 0, "stretch": 0, "shift_mels": 0, "splice": 0, "masks": 0, "shuffle": 0}
    | {"mixup": 0, "flip": 0, "own": []},
    "noise": {"chance": 0, "background": 0},
}


def augmentation_steps(material: Material) -> dict[str, Recipe]:
    """The recipe with none of its augmentations, with each one alone and certain to happen, and as it is."""
    recipe, augment = material.recipe, material.recipe.augment
    alone: dict[str, tuple[str, dict[str, Any]]] = {
        "Speed and pitch": ("augment", {"stretch": augment.stretch, "shift_mels": augment.shift_mels}),
        "Splice": ("augment", {"splice": float(augment.splice > 0 and recipe.tiles > 1)}),
        "Grid shuffle": ("augment", {"shuffle": float(augment.shuffle > 0)}),
        "Mixing": ("augment", {"mix": [1.0] * any(augment.mix)}),
        "Noise": ("noise", {"chance": float(bool(material.noises and recipe.noise.chance))}),
        "Background": ("noise", {"background": float(bool(material.soundscapes))}),
        "Flips": ("augment", {"flip": float(augment.flip > 0)}),
        "Mixup": ("augment", {"mixup": augment.mixup}),
        "Your own": ("augment", {"own": augment.own}),
        "XY masking": ("augment", {"masks": augment.masks}),
    }

    def changed(base: Recipe, changes: dict[str, dict[str, Any]]) -> Recipe:
        return base.model_copy(update={k: getattr(base, k).model_copy(update=v) for k, v in changes.items()})

    plain = changed(recipe, PLAIN)
    used = {name: changed(plain, {part: values}) for name, (part, values) in alone.items() if any(values.values())}
    return {"Before": plain, **used, "As trained": recipe}


def draw_preview(material: Material, count: int) -> Figure:
    """A column for each of the first `count` samples. They are made by the code that training uses."""
    recipe, steps, recordings = material.recipe, augmentation_steps(material), material.training_part(0)
    backgrounds = extract_backgrounds(material.soundscapes[:BACKGROUNDS], recipe.mel, recipe.noise.keep)
    soundscape = next(filter(has_sound, background_sources(material.data)), None)
    figure = new_figure(max(8, 4 * count), 1.7 * (len(steps) + 1))
    top, bottom = figure.subfigures(2, 1, height_ratios=[len(steps), 1.2], squeeze=False).flat
    for row, (name, variant) in zip(top.subplots(len(steps), count, squeeze=False), steps.items(), strict=True):
        windows = material.lessons.windows if variant is recipe else []
        samples = Samples(recordings, material.data.classes, CropReader(), variant, 0, material.noises, windows)
        torch.manual_seed(samples.seed_for(0))
        drawn = [samples[index] for index in range(count)]
        power_bwmf = Augmenter(variant, backgrounds, torch.device("cpu"))(samples.collate(drawn))[0].numpy()
        for axes, layers, power_wmf in zip(row, drawn, power_bwmf, strict=True):
            windows_wmf = power_wmf[:, :, recipe.mel.margin_frames :][:, :, : recipe.mel.window_frames]
            title = " + ".join(
                each.recording.primary or ("noise" if each.is_noise else "soundscape") for each in layers
            )
            _show(axes, np.hstack(list(windows_wmf)), recipe.mel, title)
        row[0].set_ylabel(name)
    if soundscape:
        power_mf, (left, right) = read_soundscape(soundscape, recipe.mel), bottom.subplots(1, 2)
        loudest_db = _show(left, power_mf, recipe.mel, soundscape.name)
        _show(right, fourier_filter(power_mf, recipe.noise.keep), recipe.mel, "Its background", loudest_db)
    bottom.supxlabel("Seconds across, mel bands upwards")
    return figure


def _show(axes: Axes, power_mf: Floats, mel: MelSpec, title: str, loudest_db: float | None = None) -> float:
    decibels_mf = 10 * np.log10(power_mf + 1e-20)
    top_db, extent = (
        loudest_db or float(np.quantile(decibels_mf, 0.998)),
        (0, power_mf.shape[1] * mel.hop / RATE_HZ, 0, mel.n_mels),
    )
    axes.imshow(decibels_mf, "magma", vmin=top_db - SHOWN_DB, vmax=top_db, origin="lower", aspect="auto", extent=extent)
    axes.set(title=title, yticks=[])
    return top_db
