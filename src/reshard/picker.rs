//! How a batch names the rows that a sweep has found.

use crate::layout::{Rule, Subject};
use crate::sql::literal::quote_name;

/// MariaDB turns a longer IN list into a join, which may lock far more.
const MOST_HANDLES: usize = 999;
/// In a table without a unique key, the rows that are equal in an indexed column fall into this many lots.
const LOTS: u32 = 4096;

/// A row's values in the parts of a [`Picker`], as literals.
pub type Handle = Vec<Vec<u8>>;

pub struct Picker {
    /// SQL on the table's columns.
    parts: Vec<String>,
    /// The same with every digit that the values have.
    values: Vec<String>,
    is_indexed: bool,
}

impl Picker {
    /// Takes all rows that are equal in one column together.
    pub fn of_key(subject: &Subject, column: usize) -> Self {
        Self::of_columns(subject, &[column])
    }

    /// Takes as few other rows along with a row as the table's keys allow.
    pub fn of_rows(subject: &Subject) -> Self {
        let mut picker = Self::of_any_rows(subject);
        // All that a filter takes of a child table goes to one shard, and so must have the parent that is there.
        if let Rule::Follows { join_key, .. } = &subject.target.rule
            && let Ok(column) = subject.column(join_key)
        {
            let Self { parts, values, .. } = Self::of_key(subject, column);
            if !picker.parts.contains(&parts[0]) {
                picker.parts.splice(..0, parts);
                picker.values.splice(..0, values);
            }
        }
        picker
    }

    fn of_any_rows(subject: &Subject) -> Self {
        if let Some(identity) = subject.identity() {
            return Self::of_columns(subject, identity);
        }
        let finest = subject.definition.indexes.iter().max_by_key(|index| index.cardinality);
        let mut picker = Self::of_columns(subject, finest.map_or(&[], |index| &index.columns[..1]));
        let bytes = subject
            .stored_columns()
            .into_iter()
            .map(|column| format!("CAST({} AS BINARY)", subject.value_sql(column)));
        let lot = format!("CRC32(CONCAT_WS('', {})) % {LOTS}", bytes.collect::<Vec<_>>().join(", "));
        picker.parts.push(lot.clone());
        picker.values.push(lot);
        picker
    }

    fn of_columns(subject: &Subject, columns: &[usize]) -> Self {
        Self {
            parts: columns
                .iter()
                .map(|&column| quote_name(&subject.definition.columns[column].name))
                .collect(),
            values: columns.iter().map(|&column| subject.value_sql(column)).collect(),
            is_indexed: columns.first().is_some_and(|&column| subject.is_indexed(column)),
        }
    }

    /// Whether a filter finds its rows without reading the whole table.
    pub fn is_quick(&self) -> bool {
        self.is_indexed
    }

    /// The select list that gives a row's handle.
    pub fn values_sql(&self) -> String {
        self.values.join(",")
    }

    /// The order in which equal handles are neighbours.
    pub fn order_sql(&self) -> String {
        self.parts.join(",")
    }

    /// Conditions that between them take the rows of these handles, with at most `step` in each.
    pub fn filters(&self, handles: &[Handle], step: usize) -> impl Iterator<Item = Vec<u8>> {
        handles.chunks(step.min(MOST_HANDLES)).map(|handles| self.filter(handles))
    }

    fn filter(&self, handles: &[Handle]) -> Vec<u8> {
        let (last, leading) = self.parts.split_last().expect("a picker has a part");
        let alike = |run: &[Handle]| {
            let mut sql = Vec::new();
            for (part, value) in leading.iter().zip(&run[0]) {
                sql.extend([part.as_bytes(), b" <=> ", value, b" AND "].concat());
            }
            let values: Vec<&[u8]> = run.iter().map(|handle| &handle[leading.len()][..]).collect();
            let null =
                if values.contains(&&b"NULL"[..]) { format!(" OR {last} IS NULL") } else { String::new() };
            [&sql[..], b"(", last.as_bytes(), b" IN (", &values.join(&b","[..]), b")", null.as_bytes(), b")"]
                .concat()
        };
        let runs = handles.chunk_by(|a, b| a[..leading.len()] == b[..leading.len()]);
        runs.map(alike).collect::<Vec<_>>().join(&b" OR "[..])
    }
}
