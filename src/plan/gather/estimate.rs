//! Guesses at how many rows a table gives, from its statistics and the statement's conditions.

use super::Planner;
use crate::plan::bound::ColumnId;
use crate::plan::{Route, SourceId, read};
use crate::sql::tree::Expr;

/// For tables whose statistics are missing.
const ASSUMED_ROWS: u64 = 1000;

impl Planner<'_, '_> {
    /// Whether the table is small, or the statement gives one value for the start of an index.
    pub(super) fn is_brief(&self, source: SourceId) -> bool {
        let table = self.bound.at(source).table().expect("it is a base table");
        let is_fixed = |index| {
            Route::of_column(self.bound, ColumnId { source, index }, &|_| false, &mut Vec::new()).is_point()
        };
        self.table_rows(source) < ASSUMED_ROWS || table.indexes.iter().any(|index| is_fixed(index.columns[0]))
    }

    pub(super) fn table_rows(&self, source: SourceId) -> u64 {
        self.bound
            .at(source)
            .table()
            .map(|table| table.estimated_rows())
            .filter(|&rows| rows > 0)
            .unwrap_or(ASSUMED_ROWS)
    }

    pub(super) fn estimate(&self, source: SourceId, filters: &[&Expr]) -> u64 {
        let table = self.bound.at(source).table().expect("it is a base table");
        let rows = self.table_rows(source);
        let on_index = |filter: &Expr| {
            let leads = table.indexes.iter().map(|index| ColumnId { source, index: index.columns[0] });
            leads
                .map(|lead| Route::of_condition(self.bound, filter, lead, false))
                .find(|route| !route.is_anywhere())
        };
        let left_by = |filter: &&Expr| match on_index(filter) {
            Some(Route::Equal(_) | Route::Among(_) | Route::Any(_)) => rows.min(100),
            Some(Route::All(_)) => rows / 100,
            Some(_) => rows / 10,
            None => rows / 5,
        };
        if read::names_one_row(self.bound, source) {
            1
        } else {
            filters.iter().map(left_by).min().unwrap_or(rows)
        }
    }
}
