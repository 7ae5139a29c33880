//! The table of a key store.

use std::sync::Arc;

use super::database::{Database, Parameters};
use crate::store::{Address, KeyRow, KeyRows};
use crate::{Fingerprint, Result};

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS actum_keys (
        stream text, slot bytea, label bytea, name bytea, sealed bytea NOT NULL, PRIMARY KEY (stream, slot));
    CREATE INDEX IF NOT EXISTS actum_keys_label ON actum_keys (label);
    CREATE INDEX IF NOT EXISTS actum_keys_name ON actum_keys (name)";

const GET: &str =
    "SELECT slot, label, name, sealed FROM actum_keys WHERE stream = $1 AND slot = $2";

/// Tags are made under a key of the stream, so they find no other stream's rows.
const FIND: &str = "SELECT slot, label, name, sealed FROM unnest($1::bytea[]) tag,
        LATERAL (SELECT * FROM actum_keys WHERE label = tag OR name = tag OFFSET 0) found
    ORDER BY slot";

const PAGE: &str = "SELECT slot, label, name, sealed FROM actum_keys
    WHERE stream = $1 AND slot > $2 AND label IS NOT NULL ORDER BY slot LIMIT $3";

const INSERT: &str = "INSERT INTO actum_keys
    SELECT $1::text, * FROM unnest($2::bytea[], $3::bytea[], $4::bytea[], $5::bytea[])
    ON CONFLICT DO NOTHING";

const REPLACE: &str =
    "UPDATE actum_keys SET sealed = $4 WHERE stream = $1 AND slot = $2 AND sealed = $3";

const DELETE: &str =
    "DELETE FROM actum_keys WHERE stream = $1 AND slot = ANY($2) AND sealed = ANY($3)";

pub struct Keys {
    database: Arc<Database>,
    stream: String,
}

fn column<'a, T>(rows: &'a [KeyRow], field: impl Fn(&'a KeyRow) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

impl Keys {
    pub fn new(address: &Address, stream: &Fingerprint) -> Result<Self> {
        Ok(Self { database: Database::at(address)?, stream: stream.to_string() })
    }

    fn select(&self, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<KeyRow>> {
        let rows = self.database.query(sql, parameters)?.into_iter();
        Ok(rows
            .map(|it| KeyRow {
                slot: it.get(0),
                label: it.get(1),
                name: it.get(2),
                sealed: it.get(3),
            })
            .collect())
    }
}

impl KeyRows for Keys {
    fn get(&self, slot: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.select(GET, &[&self.stream, &slot])?.pop().map(|row| row.sealed))
    }

    fn find(&self, tags: &[Vec<u8>]) -> Result<Vec<KeyRow>> {
        self.select(FIND, &[&tags])
    }

    fn page(&self, after: &[u8], count: usize) -> Result<Vec<KeyRow>> {
        self.select(PAGE, &[&self.stream, &after, &(count as i64)])
    }

    fn insert(&self, rows: &[KeyRow]) -> Result<()> {
        let (slots, labels) = (column(rows, |it| &it.slot), column(rows, |it| &it.label));
        let (names, sealed) = (column(rows, |it| &it.name), column(rows, |it| &it.sealed));
        let columns: Parameters<'_> = &[&self.stream, &slots, &labels, &names, &sealed];
        self.database.with(|connection| connection.write(SCHEMA, INSERT, columns).map(drop))
    }

    fn replace(&self, slot: &[u8], old: &[u8], new: &[u8]) -> Result<()> {
        self.database.query(REPLACE, &[&self.stream, &slot, &old, &new]).map(drop)
    }

    fn delete(&self, rows: &[KeyRow]) -> Result<()> {
        let (slots, sealed) = (column(rows, |it| &it.slot), column(rows, |it| &it.sealed));
        self.database.query(DELETE, &[&self.stream, &slots, &sealed]).map(drop)
    }
}
