"""The catalogue's tables: those of format 1, and the migrations from there. A new index takes the same steps."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from cbir.errors import IndexDamagedError
from cbir.store import checksums
from cbir.store.parts import PartFile, read_part

APPLICATION_ID = int.from_bytes(b"cbir")
FORMAT_1 = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE roots (id INTEGER PRIMARY KEY, path BLOB NOT NULL, from_index BLOB, kind TEXT NOT NULL);
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    root INTEGER, path BLOB, name BLOB UNIQUE,
    size INTEGER NOT NULL, modified INTEGER NOT NULL, changed INTEGER NOT NULL, digest BLOB,
    removed INTEGER NOT NULL DEFAULT 0, problem BLOB, passing INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX files_by_path ON files (root, path);
CREATE INDEX files_by_content ON files (size, digest);
CREATE TABLE images (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    file INTEGER NOT NULL, page INTEGER, segment INTEGER NOT NULL, row INTEGER NOT NULL
);
CREATE INDEX images_by_file ON images (file);
CREATE TABLE segments (id INTEGER PRIMARY KEY AUTOINCREMENT, size INTEGER NOT NULL);
CREATE TABLE tombstones (segment INTEGER NOT NULL, row INTEGER NOT NULL, PRIMARY KEY (segment, row)) WITHOUT ROWID;
CREATE TABLE models (
    file TEXT PRIMARY KEY, size INTEGER NOT NULL, checksum TEXT NOT NULL,
    name TEXT NOT NULL, images INTEGER NOT NULL, last_key INTEGER NOT NULL, active INTEGER NOT NULL
);
CREATE TABLE parts (
    file TEXT PRIMARY KEY, size INTEGER NOT NULL, checksum TEXT NOT NULL,
    name TEXT NOT NULL, segment INTEGER NOT NULL, model TEXT NOT NULL, UNIQUE (segment, name, model)
);
CREATE TRIGGER file_deleted AFTER DELETE ON files BEGIN DELETE FROM images WHERE file = old.id; END;
CREATE TRIGGER image_deleted AFTER DELETE ON images BEGIN INSERT INTO tombstones VALUES (old.segment, old.row); END;
CREATE TRIGGER model_deleted AFTER DELETE ON models BEGIN DELETE FROM parts WHERE model = old.file; END;
CREATE TRIGGER segment_deleted AFTER DELETE ON segments BEGIN
    DELETE FROM parts WHERE segment = old.id;
    DELETE FROM tombstones WHERE segment = old.id;
END;
"""


def _record_options(db: sqlite3.Connection, parts: Path) -> None:
    """Record the options that format 1 had no choice of."""
    implied = {"preset": "balanced", "keep_descriptors": True, "affine": False, "canonical": True}
    _imply(db, **implied, kmeans="approximate", vocabulary=None, learned=None, colour_constancy="none")


def _imply(db: sqlite3.Connection, **options: object) -> None:
    for (recorded,) in db.execute("SELECT value FROM settings WHERE name = 'options'").fetchall():
        db.execute("UPDATE settings SET value = ? WHERE name = 'options'", [json.dumps(options | json.loads(recorded))])


def _declare_parts(db: sqlite3.Connection, parts: Path) -> None:
    """Give the models their declarations. Format 2 knew parts by name, and called a follower `PART__NAME__FINGERPRINT`.

    The nearest-neighbour indexes that were laid out otherwise are deleted, and are derived again on use.
    """
    for statement in (
        "DELETE FROM models WHERE name IN ('faiss', 'lsh')",
        *(f"DELETE FROM models WHERE instr(name, '__{kind}__')" for kind in ("lsh", "cph", "mih", "kd-trees")),
        "ALTER TABLE models ADD follows TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE models ADD reads TEXT NOT NULL DEFAULT 'pictures'",
        *(f"ALTER TABLE models ADD {flag} INTEGER NOT NULL DEFAULT 0" for flag in ("at_update", "outgrown")),
        "ALTER TABLE models ADD full INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE models ADD merges INTEGER NOT NULL DEFAULT 1",
        "ALTER TABLE models ADD given INTEGER NOT NULL DEFAULT 0",
        "CREATE TRIGGER basis_deleted AFTER DELETE ON models BEGIN DELETE FROM models WHERE follows = old.file; END",
        "UPDATE models SET reads = 'descriptors', outgrown = 1 WHERE name IN ('words', 'vlad', 'fisher')",
        "UPDATE models SET outgrown = 0, given = 1 WHERE images = 1 << 40",  # so it marked a borrowed vocabulary
        "UPDATE models SET at_update = 1 WHERE name IN ('words', 'embeddings')",
        "UPDATE models SET reads = 'embedder' WHERE name = 'embeddings'",
        "UPDATE models SET reads = 'tags', merges = 0 WHERE name = 'tagger'",
    ):
        db.execute(statement)
    models = {
        name: PartFile(*file)
        for name, *file in db.execute("SELECT name, file, size, checksum FROM models WHERE active")
    }
    for name in [name for name in models if "__" in name]:
        basis, own_name, fingerprint = name.split("__")
        with suppress(KeyError, IndexDamagedError):
            arrays = read_part(parts, models[basis])
            if (
                hashlib.sha256(b"".join(arrays[key].tobytes() for key in sorted(arrays))).hexdigest()[:12]
                == fingerprint
            ):
                renamed = f"{own_name}-of-{basis}"
                db.execute("UPDATE parts SET name = ? WHERE name = ?", (renamed, name))
                declared = "name = ?, follows = ?, reads = 'part', outgrown = 1, merges = 0"
                db.execute(f"UPDATE models SET {declared} WHERE name = ?", (renamed, models[basis].name, name))
        db.execute("DELETE FROM models WHERE name = ?", (name,))  # it followed an earlier model


def _keep_users_data(db: sqlite3.Connection, parts: Path) -> None:
    """Add checksums, the folders' inodes, and a table for the tags, which format 2 kept in the tagger's model."""
    for statement in (
        "CREATE TABLE checksums (name TEXT PRIMARY KEY, sum INTEGER NOT NULL)",
        "INSERT INTO settings VALUES ('commits', '0')",
        "ALTER TABLE files ADD absent INTEGER NOT NULL DEFAULT 0",
        # Today's readers may manage a skipped file, and an entry that is added again gets a full preview.
        "UPDATE files SET passing = 1 WHERE problem IS NOT NULL OR name IS NOT NULL",
        "ALTER TABLE roots ADD inode INTEGER",
        "ALTER TABLE segments ADD erased INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE segments ADD purge INTEGER NOT NULL DEFAULT 0",
        "CREATE TABLE tags (file INTEGER NOT NULL, keyword BLOB NOT NULL, PRIMARY KEY (file, keyword)) WITHOUT ROWID",
    ):
        db.execute(statement)
    for file in db.execute("SELECT file, size, checksum FROM models WHERE name = 'tagger'").fetchall():
        with suppress(IndexDamagedError):  # repair names the loss
            _take_tags(db, read_part(parts, PartFile(*file), thorough=True))
    untrain = "BEGIN DELETE FROM models WHERE reads = 'tags'; END"
    for statement in (
        f"CREATE TRIGGER tag_deleted AFTER DELETE ON tags {untrain}",
        f"CREATE TRIGGER tagged_image AFTER INSERT ON images WHEN new.file IN (SELECT file FROM tags) {untrain}",
        """CREATE TRIGGER tagged_file_deleted AFTER DELETE ON files BEGIN
            INSERT OR IGNORE INTO tags SELECT twin.id, keyword FROM tags, files twin
                WHERE tags.file = old.id AND twin.size = old.size AND twin.digest = old.digest AND NOT twin.removed;
            DELETE FROM tags WHERE file = old.id;
        END""",
    ):
        db.execute(statement)


def _take_tags(db: sqlite3.Connection, tagger: Mapping[str, np.ndarray]) -> None:
    about, files = json.loads(tagger["about"].tobytes()), defaultdict(list)
    for file, digest in db.execute("SELECT id, digest FROM files WHERE digest IS NOT NULL AND NOT removed"):
        files[int.from_bytes(digest[:8])].append(file)
    keywords = [word.encode(errors="surrogatepass") for word in about["words"]]
    given = zip(tagger["tag_hashes"].tolist(), tagger["tag_words"].tolist(), strict=True)
    rows = {(file, keywords[keyword]) for content, keyword in given for file in files[content]}
    db.executemany("INSERT INTO tags VALUES (?, ?)", rows)
    how = {"segmenter": about["segmenter"], "columns": tagger["columns"].tolist(), "semantic": "anchors" in tagger}
    db.execute("INSERT INTO settings VALUES ('tagging', ?)", [json.dumps(how)])


def _describe_files(db: sqlite3.Connection) -> None:
    """Add metadata and capture times. Those of format 2's files are null until they are read."""
    for statement in (
        "ALTER TABLE files ADD taken TEXT",
        "UPDATE files SET taken = '' WHERE root IS NULL",
        "CREATE INDEX files_by_time ON files (taken)",
        "CREATE TABLE metadata (place INTEGER PRIMARY KEY, file INTEGER NOT NULL, name BLOB NOT NULL, value TEXT)",
        "CREATE UNIQUE INDEX metadata_by_file ON metadata (file, name)",
        "CREATE INDEX metadata_by_value ON metadata (name, value, file)",
        # A move may be seen as a copy in one update and a deletion in the next.
        """CREATE TRIGGER described_file_deleted AFTER DELETE ON files WHEN old.id IN (SELECT file FROM metadata) BEGIN
            INSERT INTO metadata (file, name, value) SELECT twin.id, own.name, value FROM metadata own, files twin
                WHERE own.file = old.id AND twin.size = old.size AND twin.digest = old.digest AND NOT twin.removed
                    AND coalesce(twin.name, old.name) IS NULL AND twin.id NOT IN (SELECT file FROM metadata)
                ORDER BY place, twin.id;
            DELETE FROM metadata WHERE file = old.id;
        END""",
    ):
        db.execute(statement)


def _to_format_3(db: sqlite3.Connection, parts: Path) -> None:
    _imply(db, adaptive=False, thumbnails=True)
    db.execute("INSERT INTO settings SELECT 'thumbnails_due', 'true' FROM images LIMIT 1")
    _declare_parts(db, parts)
    _keep_users_data(db, parts)
    _describe_files(db)
    db.execute("ALTER TABLE images ADD seconds REAL")


def _drop_tagger_with_lost_tags(db: sqlite3.Connection, parts: Path) -> None:
    """Delete a tagger in which format 2 left the keywords of removed images. It is trained again at its next use."""
    tagged = db.execute("SELECT digest FROM files WHERE digest IS NOT NULL AND id IN (SELECT file FROM tags)")
    kept = {int.from_bytes(digest[:8]) for (digest,) in tagged}
    for file in db.execute("SELECT file, size, checksum FROM models WHERE name = 'tagger'").fetchall():
        with suppress(IndexDamagedError):
            if not kept.issuperset(read_part(parts, PartFile(*file))["tag_hashes"].tolist()):
                db.execute("DELETE FROM models WHERE file = ?", file[:1])


def _to_format_4(db: sqlite3.Connection, parts: Path) -> None:
    """Add orphans, perceptual hashes and sources, and put the two slots for embedders into one table."""
    for statement in (
        "ALTER TABLE files RENAME COLUMN passing TO retry",
        "ALTER TABLE files ADD gone INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE files ADD phash BLOB",
        *(f"ALTER TABLE files ADD {column} BLOB" for column in ("source", "kind", "address", "version")),
        "CREATE INDEX files_by_source ON files (source) WHERE source IS NOT NULL",
        "CREATE INDEX sources ON files (name) WHERE source IS NOT NULL AND address IS NULL",
        "ALTER TABLE metadata ADD listed INTEGER NOT NULL DEFAULT 0",  # by its source, and not set by the user
        "CREATE INDEX files_left_out ON files (id) WHERE removed OR gone",
        "CREATE INDEX files_unhashed ON files (id) WHERE phash IS NULL AND name IS NULL",
        "UPDATE files SET gone = 1 WHERE removed AND root IS NULL",
        "DROP TRIGGER tagged_file_deleted",
        "DROP TRIGGER described_file_deleted",
        """CREATE TRIGGER annotated_file_deleted AFTER DELETE ON files BEGIN
            DELETE FROM tags WHERE file = old.id;
            DELETE FROM metadata WHERE file = old.id;
        END""",
        """CREATE TRIGGER tagged_image_deleted AFTER DELETE ON images WHEN old.file IN (SELECT file FROM tags) BEGIN
            DELETE FROM models WHERE reads = 'tags';
        END""",
        "UPDATE segments SET purge = 1 WHERE id IN (SELECT segment FROM tombstones)",  # format 2 marked no removal
    ):
        db.execute(statement)
    _drop_tagger_with_lost_tags(db, parts)
    slots, settings = {"semantic": "embeddings", "text": "text-embeddings"}, dict(db.execute("SELECT * FROM settings"))
    embedders = {part: json.loads(settings.get(name, "null")) for name, part in slots.items()}
    db.execute("DELETE FROM settings WHERE name IN (?, ?)", list(slots))
    recorded = json.dumps({part: embedder for part, embedder in embedders.items() if embedder})
    db.execute("INSERT INTO settings VALUES ('embedders', ?)", [recorded])


# The first takes format 1 to 2. Each may read the folder of parts, but not write to it.
_MIGRATIONS: list[Callable[[sqlite3.Connection, Path], None]] = [_record_options, _to_format_3, _to_format_4]
FORMAT_VERSION = 1 + len(_MIGRATIONS)


def version_of(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def has_checksums(db: sqlite3.Connection) -> bool:
    """Return whether the format has checksums, and a backup that gets every commit. Both came with format 3."""
    return version_of(db) >= 3


def migrate(db: sqlite3.Connection, parts: Path, checked: Sequence[str] = checksums.ALL) -> None:
    """Bring a catalogue to today's format. The `checked` tables are verified before, and get new checksums after."""
    if steps := range(version_of(db), FORMAT_VERSION):
        if has_checksums(db):
            checksums.verify(db, checked)
        for version in steps:
            _MIGRATIONS[version - 1](db, parts)
            db.execute(f"PRAGMA user_version = {version + 1}")
        checksums.seal(db, checked)
