"""Stored code maps. A model keeps its own copy, so deleting one breaks nothing."""

from app.ingest.code_maps import CodeKind, CodeMap
from app.store import chunks
from app.store.database import Database, find
from app.store.rows import CodeMapRow


def create(db: Database, name: str | None, code_map: CodeMap) -> CodeMapRow:
    kinds = {
        kind or "any": {"n_codes": len(groups), "n_groups": len(set(groups.values()))}
        for kind, groups in code_map.groups.items()
    }
    with chunks.new_folder(db) as folder:
        chunks.write(db, folder, "map", code_map.model_dump_json().encode())
        row = CodeMapRow(folder=folder, name=name, summary={"kinds": kinds})
        with db.transaction() as session:
            session.add(row)
    return row


def load(db: Database, code_map_id: str, bare_kind: CodeKind | None = None) -> CodeMap:
    stored = CodeMap.model_validate_json(chunks.read(db, db.get(CodeMapRow, code_map_id), "map"))
    return stored.model_copy(update={"bare_kind": bare_kind})


def delete(db: Database, code_map_id: str) -> None:
    with db.transaction() as session:
        chunks.delete_with_chunks(session, find(session, CodeMapRow, code_map_id))
