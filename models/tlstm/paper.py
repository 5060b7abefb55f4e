"""The autoencoder of Baytas et al. (2017): from the encoder's last state, a second T-LSTM rebuilds the sequence."""

import numpy as np

from models.data.cohort import Timeline
from models.numerics.arrays import owners
from models.tlstm.backends.ops import Array
from models.tlstm.design import TIMED_TABLES, Steps
from models.tlstm.network import EncoderOutput, Network
from models.tlstm.time_basis import gaps_of


class PaperAutoencoder(Network):
    """z is the last hidden state, then the last memory. The decoder's layers mirror the encoder's."""

    def initialise(self, rng: np.random.Generator) -> None:
        sizes = self.design.params.hidden_sizes
        self._add_encoder(rng, sizes[-1], sizes[-1])
        for table in self._decoded_tables():
            timed = table in TIMED_TABLES
            if timed:
                self._add_layers(f"{table}.decoder", rng, 1, 1, sizes[::-1])
            inputs = sizes[0] if timed else 2 * sizes[-1]
            self._add_output(table, rng.normal(0, inputs**-0.5, (self.design.slots[table].size, inputs)))

    def encode(self, steps: Steps) -> EncoderOutput:
        hidden, memory = self._run_encoder(steps)
        last = self.ops.array(steps.starts[1:] - 1)
        z = self.ops.xp.concatenate([hidden[last], memory[last]], axis=1)
        return EncoderOutput(z, None, (hidden[last],), (hidden,))

    def decoder_state(self, table: str, z: Array, at: Timeline | None) -> Array:
        if at is None:
            return z
        patients = owners(at.starts)
        reverse = at.starts[patients] + at.starts[patients + 1] - 1 - np.arange(len(patients))
        gaps = gaps_of(Timeline(at.starts, at.times[reverse]))
        # With zero input, only the bias drives the gates.
        drive = self.weights[f"{table}.decoder.input"][self.ops.array(np.zeros(len(gaps), np.int64))]
        hidden, _ = self._run_layers(f"{table}.decoder", drive, z, gaps, at.starts)
        return hidden[self.ops.array(reverse)]
