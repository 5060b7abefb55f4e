"""The lookup that one would write from the paper: FastAPI, and a T-LSTM of our size in eager PyTorch."""

import math

import torch
from fastapi import FastAPI
from pydantic import BaseModel
from torch import Tensor, nn

FEATURES, UNITS = 16, 32

torch.set_num_threads(1)  # its fastest setting for one patient


class EagerLayer(nn.Module):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.from_input, self.from_hidden = nn.Linear(inputs, 4 * units), nn.Linear(units, 4 * units, bias=False)
        self.split = nn.Linear(units, units)

    def forward(self, x: Tensor, gaps: Tensor) -> Tensor:
        """(patients, visits, inputs) and (patients, visits) to (patients, visits, units)."""
        h = c = x.new_zeros(len(x), self.split.in_features)
        drives = self.from_input(x)
        discounts = 1 / torch.log(math.e + gaps[..., None])
        states = []
        for drive, discount in zip(drives.unbind(1), discounts.unbind(1), strict=True):
            short = torch.tanh(self.split(c))
            i, f, candidate, o = (drive + self.from_hidden(h)).chunk(4, dim=1)
            c = torch.sigmoid(f) * (c - short + discount * short) + torch.sigmoid(i) * torch.tanh(candidate)
            h = torch.sigmoid(o) * torch.tanh(c)
            states.append(h)
        return torch.stack(states, dim=1)


class Visit(BaseModel):
    time: float
    values: dict[str, float]


class Patient(BaseModel):
    id: str
    visits: list[Visit]


app = FastAPI()
_layer, _centroids = EagerLayer(FEATURES, UNITS), torch.randn(4, UNITS)


@app.post("/assign")
async def assign(patient: Patient) -> dict[str, object]:
    with torch.inference_mode():
        x = torch.tensor([[list(visit.values.values()) for visit in patient.visits]])
        times = torch.tensor([[visit.time for visit in patient.visits]])
        states = _layer(x, times.diff(prepend=times[:, :1]))
        distances = (_centroids - states[0, -1]).norm(dim=1)
    return {"patient_id": patient.id, "subtype": int(distances.argmin()), "distances": distances.tolist()}


@app.post("/nothing")
async def answer_without_a_model(patient: Patient) -> dict[str, object]:
    return {"patient_id": patient.id, "subtype": 0}
