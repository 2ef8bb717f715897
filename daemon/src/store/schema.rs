//! Opens the database's file, migrates it, and copies it.

use std::{
    fs::{
        File, {self},
    },
    path::Path,
};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{M, Migrations};

const MIGRATIONS: &[M<'_>] = &[
    M::up(include_str!("../../../migrations/0001_initial.sql")),
    M::up(include_str!("../../../migrations/0002_reviews.sql")),
    M::up(include_str!("../../../migrations/0003_spend.sql")),
    M::up(include_str!("../../../migrations/0004_search.sql")),
    M::up(include_str!("../../../migrations/0005_follow_ups.sql")),
    M::up(include_str!("../../../migrations/0006_worker_failure.sql")),
    M::up(include_str!("../../../migrations/0007_report.sql")),
    M::up(include_str!("../../../migrations/0008_responses.sql")),
];

/// Opens the database for writing, at the latest version. An older database is copied first.
pub(super) fn open(file: &Path) -> Result<Connection> {
    let version = if file.exists() {
        version(&read_only(file)?)?
    } else {
        0
    };
    if (1..MIGRATIONS.len()).contains(&version) {
        let copy = file.with_file_name(format!("version-{version}.db"));
        snapshot(file, &copy)
            .context("cannot copy it before migrating it. Free some disk space")?;
        tracing::info!(copy = %copy.display(), "the database is copied, and will be migrated");
    }

    let mut connection = Connection::open(file)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "journal_size_limit", 16 << 20)?;
    Migrations::from_slice(MIGRATIONS)
        .to_latest(&mut connection)
        .context("cannot migrate it")?;
    Ok(connection)
}

/// Copies the database as it is at one moment. A daemon may be using it meanwhile.
pub fn snapshot(file: &Path, copy: &Path) -> Result<()> {
    let draft = copy.with_extension("new");
    File::create(&draft)?;
    read_only(file)?.execute(
        "VACUUM INTO ?",
        [draft.to_str().context("the path is not UTF-8")?],
    )?;
    File::open(&draft)?.sync_all()?;
    Ok(fs::rename(draft, copy)?)
}

/// Opens the database for reading, at whatever version it has.
pub(super) fn read_only(file: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

fn version(connection: &Connection) -> Result<usize> {
    let version: usize = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(
        version <= MIGRATIONS.len(),
        "a newer Cordon wrote it: it has version {version}, and this one knows {}. It is \
         untouched\nRun that Cordon, or restore a backup from before the upgrade.",
        MIGRATIONS.len()
    );
    Ok(version)
}
