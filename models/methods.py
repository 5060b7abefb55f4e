"""The methods by name."""

from typing import Literal

from models.encoder import Encoder
from models.glrm.params import GlrmParams
from models.params import MethodParams
from models.tlstm.params import TlstmParams

Method = Literal["tlstm", "glrm"]

PARAMS: dict[Method, type[MethodParams]] = {"tlstm": TlstmParams, "glrm": GlrmParams}


def encoder_class(method: Method) -> type[Encoder]:
    """Imported on demand: PyTorch takes seconds to load, and tables do not need it."""
    if method == "tlstm":
        from models.tlstm.encoder import Tlstm

        return Tlstm
    from models.glrm.encoder import Glrm

    return Glrm
