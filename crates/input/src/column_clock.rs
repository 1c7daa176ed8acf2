//! The times of a table's column, one date of which may show which way round all of them are.

use std::cell::OnceCell;

use anyhow::{Result, ensure};
use jiff::tz::{AmbiguousTimestamp, TimeZone};

use crate::{
    clock::{Clock, DateOrder},
    table::Table,
};

/// Reads the times of one column.
pub struct ColumnClock<'a> {
    table: &'a Table<'a>,
    column: Option<usize>,
    zone: TimeZone,
    order: OnceCell<Option<DateOrder>>,
}

impl<'a> Table<'a> {
    /// With no `order` given, the column is searched for one when a date first needs it.
    pub fn clock(
        &'a self,
        column: Option<usize>,
        zone: TimeZone,
        order: Option<DateOrder>,
    ) -> ColumnClock<'a> {
        let order = if order.is_some() { OnceCell::from(order) } else { OnceCell::new() };
        ColumnClock { table: self, column, zone, order }
    }
}

impl ColumnClock<'_> {
    /// As [`Clock::instant`].
    pub fn instant(&self, text: &str) -> Result<Option<i64>> {
        self.clock_for(text).instant(text)
    }

    /// As [`Clock::written`].
    pub fn written(&self, text: &str) -> Result<AmbiguousTimestamp> {
        self.clock_for(text).written(text)
    }

    fn clock_for(&self, text: &str) -> Clock {
        let order = || *self.order.get_or_init(|| self.proved_order());
        Clock::new(self.zone.clone(), DateOrder::matters_to(text).then(order).flatten())
    }

    fn proved_order(&self) -> Option<DateOrder> {
        let mut order = None;
        // A bad row is reported when the table is read.
        let _ = self.table.each_row("", |row| {
            order = DateOrder::proved_by(row.get(self.column));
            ensure!(order.is_none(), "no more rows need be read");
            Ok(())
        });
        order
    }
}
