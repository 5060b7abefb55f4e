"""The registry of methods. The API, the commands, the pages and the report all learn of a method from here."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from models.encoder import Encoder

Method = str  # a key of METHODS

# Classes are imported on demand, so that `--help` can list the methods without loading them.
METHODS = {
    "tlstm": "models.tlstm.encoder:Tlstm",
    "glrm": "models.glrm.encoder:Glrm",
}


def encoder_class(method: Method) -> "type[Encoder]":
    return cast("type[Encoder]", resolve_name(METHODS[method]))
