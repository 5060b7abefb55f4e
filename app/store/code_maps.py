"""Stored code maps: to groups, of which a model keeps its own copy, or to columns, for an alias."""

from itertools import chain
from typing import Any, Literal

from sqlalchemy.exc import IntegrityError

from app.analysis.plan import Plan
from app.ehr.input_map import InputMap
from app.errors import ConflictError, InputError
from app.ingest.codes.maps import CodeMap
from app.store import chunks
from app.store.database import Database, find
from app.store.rows import CodeMapRow


def create(db: Database, name: str | None, code_map: CodeMap | InputMap) -> CodeMapRow:
    with chunks.new_folder(db) as folder:
        chunks.write(db, folder, "map", code_map.model_dump_json().encode())
        return chunks.add_owner(db, CodeMapRow(folder=folder, name=name, summary=_summary(code_map)))


def _summary(code_map: CodeMap | InputMap) -> dict[str, Any]:
    if isinstance(code_map, InputMap):
        return {"maps_to": "columns", "columns": sorted({rule.column for rule in code_map.rules})}
    kinds = {
        kind or "any": {"n_codes": len(groups), "n_groups": len(set(groups.values()))}
        for kind, groups in code_map.groups.items()
    }
    for system, categories in code_map.categories.items():
        kinds[system] = {"n_codes": len(categories), "n_groups": len(set(chain(*categories.values())))}
    for system, equivalents in code_map.equivalents.items():
        targets = {code for scenarios in equivalents.values() for part in chain(*scenarios) for code in part}
        kinds.setdefault(system, {"n_codes": len(equivalents), "n_groups": len(targets)})
    return {"maps_to": "groups", "kinds": kinds}


def get(db: Database, code_map_id: str, maps_to: Literal["groups", "columns"]) -> CodeMapRow:
    row = db.get(CodeMapRow, code_map_id)
    if row.summary["maps_to"] != maps_to:
        raise InputError(f"code_map_id: this map takes codes to {row.summary['maps_to']}, not to {maps_to}")
    return row


def load_inputs(db: Database, code_map_id: str | None) -> InputMap:
    if code_map_id is None:
        return InputMap()
    return InputMap.model_validate_json(chunks.read(db, get(db, code_map_id, "columns"), "map"))


def load_groups(db: Database, plan: Plan) -> CodeMap | None:
    if plan.code_map_id is None:
        return None
    return CodeMap.model_validate_json(chunks.read(db, get(db, plan.code_map_id, "groups"), "map"))


def delete(db: Database, code_map_id: str) -> None:
    try:
        with db.transaction() as session:
            chunks.delete_owners(session, CodeMapRow, CodeMapRow.id == find(session, CodeMapRow, code_map_id).id)
    except IntegrityError:
        raise ConflictError("An alias uses this map; change or delete the alias first") from None
