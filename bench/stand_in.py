"""A run of the kit's own as an ONNX model like Perch's: audio in, and `embedding` and `label` out."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d

from kit.data.messages import third_party_silenced
from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES
from kit.runtime.mel import filter_bank
from kit.train.model import load_model
from kit.train.run import Run


class StandIn(nn.Module):
    """Its Fourier transform is a convolution, which ONNX takes."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.mel, self.model = run.recipe.mel, load_model(run.weights_paths()[0], run.recipe, len(run.record.classes))
        basis = torch.fft.rfft(torch.diag(torch.hann_window(self.mel.n_fft))).T
        self.basis = nn.Parameter(torch.cat([basis.real, basis.imag])[:, None].contiguous())
        self.filters = nn.Parameter(torch.from_numpy(filter_bank(self.mel).toarray()))

    def forward(self, waves_bt: Tensor) -> tuple[Tensor, Tensor]:
        parts = conv1d(waves_bt[:, None], self.basis, stride=self.mel.hop, padding=self.mel.n_fft // 2).square()
        real, imaginary = parts[:, :, : self.mel.window_frames].split(len(self.basis) // 2, 1)
        steps_bsd = self.model.encoder(self.filters @ (real + imaginary))
        return steps_bsd.mean(1), self.model.head(steps_bsd[:, None])[:, 0]


def write_stand_in(run: Run, names: list[str], folder: Path) -> Path:
    """Write the model, its outputs' names under a heading, and its card. Return the card."""
    folder.mkdir(parents=True, exist_ok=True)
    with third_party_silenced():
        torch.onnx.export(
            StandIn(run).eval(),
            (torch.rand(1, WINDOW_SAMPLES),),
            folder / "model.onnx",
            input_names=["inputs"],
            output_names=["embedding", "label"],
            dynamic_axes={"inputs": {0: "batch"}},
            dynamo=False,
        )
    (folder / "names.csv").write_text("\n".join(["heading", *names]), encoding="utf-8")
    lines = ['model = "model.onnx"', 'names = "names.csv"', f"rate_hz = {RATE_HZ}", "window_s = 5"]
    (folder / "card.toml").write_text("\n".join([*lines, 'scores = "label"', 'embeddings = "embedding"', ""]))
    return folder / "card.toml"
