//! Running one statement. Each is compiled once for a connection.

use anyhow::Result;
use rusqlite::{
    OptionalExtension, Params, Row,
    types::{FromSql, Type},
};
use serde::de::DeserializeOwned;

use crate::Store;

impl Store {
    pub(crate) fn write(&self, statement: &str, values: impl Params) -> Result<()> {
        Ok(self.connection.prepare_cached(statement)?.execute(values).map(drop)?)
    }

    pub(crate) fn rows<T, All: FromIterator<T>>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<All> {
        let mut select = self.connection.prepare_cached(query)?;
        Ok(select.query_map(values, read)?.collect::<Result<_, _>>()?)
    }

    pub(crate) fn first_row<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(query)?.query_row(values, read).optional()?)
    }

    pub(crate) fn value<T: FromSql>(&self, query: &str, values: impl Params) -> Result<T> {
        Ok(self.connection.prepare_cached(query)?.query_one(values, |row| row.get(0))?)
    }

    pub(crate) fn exists(&self, query: &str, values: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(query)?.exists(values)?)
    }
}

pub(crate) fn json_column<T: DeserializeOwned>(row: &Row<'_>, at: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(at)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(at, Type::Text, error.into()))
}
