//! Moves values into and out of SQLite's rows.

use jiff::Timestamp;
use rusqlite::{
    Error::{FromSqlConversionFailure, ToSqlConversionFailure},
    Params, Row, Transaction,
    types::Type,
};
use serde::{Serialize, de::DeserializeOwned};

use super::error::Result;
use crate::domain::job::State;

/// Runs a query, and converts every row.
pub fn rows<T>(
    transaction: &Transaction<'_>,
    sql: &str,
    parameters: impl Params,
    convert: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    let mut statement = transaction.prepare_cached(sql)?;
    let converted = statement.query_map(parameters, convert)?;
    Ok(converted.collect::<rusqlite::Result<_>>()?)
}

/// Runs a query that gives one row at most, and converts that row.
pub fn optional_row<T>(
    transaction: &Transaction<'_>,
    sql: &str,
    parameters: impl Params,
    convert: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Option<T>> {
    Ok(rows(transaction, sql, parameters, convert)?.pop())
}

/// Returns `value` as the text of a JSON column.
pub fn to_json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|error| ToSqlConversionFailure(error.into()))
}

/// Reads a JSON column. A NULL reads as JSON's `null`.
pub fn json_column<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    let json = row.get_ref(column)?.as_str_or_null()?.unwrap_or("null");
    serde_json::from_str(json)
        .map_err(|error| FromSqlConversionFailure(column, Type::Text, error.into()))
}

/// Reads a time, which is stored as milliseconds since 1970.
pub fn time_column(row: &Row<'_>, column: usize) -> rusqlite::Result<Timestamp> {
    Timestamp::from_millisecond(row.get(column)?)
        .map_err(|error| FromSqlConversionFailure(column, Type::Integer, error.into()))
}

/// Reads a time that may be NULL.
pub fn optional_time_column(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<Timestamp>> {
    let milliseconds: Option<i64> = row.get(column)?;
    milliseconds.map(|_| time_column(row, column)).transpose()
}

/// Returns a number from a client as SQLite's largest integer, if it is larger than that.
pub fn clamped(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

/// Returns the condition that a job is in one of `states`, such as `state IN ('queued')`.
pub fn state_in(states: &[State]) -> String {
    let quoted: Vec<_> = states.iter().map(|state| format!("'{state}'")).collect();
    format!("state IN ({})", quoted.join(", "))
}
