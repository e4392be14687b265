//! Which hidden columns a merge needs. That depends on types, which one server is asked for.

use std::sync::atomic::AtomicBool;

use super::key::{KeyReader, Order};
use crate::backend::{Connection, Reply, ServerInfo};
use crate::execute::{Binding, Executor, Flavour, Job};
use crate::plan::{Combine, Fold, Merge, Template};
use crate::transaction::Use;
use crate::wire::{Column, Result, SqlError, ValueClass};

/// Servers sort by a prefix of long values (`max_sort_length`), so equal ones need not end up together.
const WHOLLY_SORTED_BYTES: u32 = 1020;
/// MariaDB removes duplicates on disk if it must keep the Unicode weights of longer text.
const UNICODE_BYTES_IN_MEMORY: u32 = 128;

/// Whether it is the weight of a space under the Unicode Collation Algorithm.
fn is_unicode_space(weight: &[u8]) -> bool {
    matches!(weight, [2, _])
}

#[derive(Default)]
pub struct Layout {
    pub hidden: Vec<Template>,
    pub keys: Vec<(Place, Order, bool)>,
    pub folds: Vec<ColumnFold>,
    /// Whether a shard's first rows are enough for as many result rows.
    pub can_limit_shards: bool,
    /// Set once the shards have proved to hold unequal shares of the rows before an OFFSET.
    pub is_uneven: AtomicBool,
}

/// A cell of a shard's row.
#[derive(Clone, Copy)]
pub enum Place {
    Visible(usize),
    /// Counted back from the end, since a `*` has as many columns as the backend says.
    Hidden(usize),
}

pub enum ColumnFold {
    First,
    Count,
    Sum,
    Average { sum: Place, count: Place },
    Extreme { key: Place, order: Order, is_max: bool },
}

impl Place {
    pub fn index(self, width: usize) -> usize {
        match self {
            Self::Visible(index) => index,
            Self::Hidden(from_end) => width - 1 - from_end,
        }
    }
}

impl Layout {
    pub fn key_readers(&self, width: usize) -> Vec<KeyReader<'_>> {
        self.keys
            .iter()
            .map(|(place, order, is_descending)| KeyReader {
                cell: place.index(width),
                order,
                is_descending: *is_descending,
            })
            .collect()
    }

    fn hide(&mut self, call: &str, argument: &Template, rest: &str) -> Place {
        self.hidden.insert(0, Template::of(call).then(argument.clone()).then(rest));
        Place::Hidden(self.hidden.len() - 1)
    }

    /// The cell to compare for a value, and how. `None` if the proxy cannot compare it exactly.
    async fn comparable(
        &mut self,
        value: &Template,
        own: Option<usize>,
        column: Column<'_>,
        prober: &mut Prober<'_>,
    ) -> Result<Option<(Place, Order)>> {
        let order = match column.class() {
            ValueClass::Integer | ValueClass::Null => Order::Integer,
            ValueClass::Decimal => Order::Decimal,
            ValueClass::Time => Order::Time,
            ValueClass::Date | ValueClass::DateTime | ValueClass::Bytes => Order::Bytes { pad: Vec::new() },
            ValueClass::Double if !column.is_rounded_in_text() => Order::Double,
            ValueClass::Float | ValueClass::Double => {
                return Ok(Some((self.hide("(", value, ") + 0e0"), Order::Double)));
            }
            ValueClass::Members | ValueClass::Bit => {
                return Ok(Some((self.hide("CAST((", value, ") + 0 AS UNSIGNED)"), Order::Integer)));
            }
            ValueClass::Json | ValueClass::Geometry => return Ok(None),
            ValueClass::Text => {
                let Some(pad) = prober.padding(column.collation).await? else { return Ok(None) };
                let place = match column.length > WHOLLY_SORTED_BYTES {
                    true => self.hide("WEIGHT_STRING(LEFT(", value, ", 1024))"),
                    false => self.hide("WEIGHT_STRING(", value, ")"),
                };
                return Ok(Some((place, Order::Bytes { pad })));
            }
        };
        Ok(Some((own.map_or_else(|| self.hide("", value, ""), Place::Visible), order)))
    }
}

struct Prober<'a> {
    connection: &'a mut Connection,
    info: &'a ServerInfo,
}

impl Prober<'_> {
    /// The weight to pad with under a collation, which is empty if it does not pad.
    /// `None` if its weights come in levels, so that padding their end would be wrong.
    async fn padding(&mut self, collation: u16) -> Result<Option<Vec<u8>>> {
        let collation = self.info.collation(collation)?;
        let text =
            |text: &str| format!("CONVERT('{text}' USING {}) COLLATE {}", collation.charset, collation.name);
        let weights = [" ", "a", "a "].map(|each| format!("WEIGHT_STRING({})", text(each))).join(", ");
        self.connection.send(format!("SELECT {} = {}, {weights}", text("a"), text("a ")));
        let row = self.connection.rows().await?.pop().unwrap_or_default();
        let [Some(pads), Some(space), Some(letter), Some(both)] = &row[..] else { return Ok(None) };
        Ok(if pads == b"0" {
            Some(Vec::new())
        } else {
            (*both == [&letter[..], space].concat()).then(|| space.clone())
        })
    }
}

impl Executor {
    /// Runs the statement for no rows, with each key added. That also has the server check it as written.
    pub(super) async fn probe_layout(
        &mut self,
        job: Job<'_>,
        merge: &Merge,
        binding: &Binding,
    ) -> Result<Option<Layout>> {
        let mut layout = Layout { can_limit_shards: true, ..Layout::default() };
        let folds = if let Combine::Fold(folds) = &merge.combine { &folds[..] } else { &[] };
        if merge.keys.is_empty() && folds.iter().all(|fold| matches!(fold, Fold::Count)) {
            layout.folds.extend(folds.iter().map(|_| ColumnFold::Count));
            return Ok(Some(layout));
        }
        let Self { engine, state, links } = self;
        let (mut sql, keys) = (Vec::new(), merge.keys.iter().map(|key| key.expr.clone()).collect::<Vec<_>>());
        super::write_statement(
            merge,
            &keys,
            Some(super::Rows::default()),
            binding,
            Job { mode: Default::default(), ..job },
            state,
            &mut sql,
        );
        let info = engine.backends.host(binding.host).info().await?;
        let setup = state.setup(engine, binding.host, Flavour::RAW);
        let link = links.open(binding.host, &setup, Use::Aside).await?;
        let connection = links.connection(link);
        connection.send(sql);
        let Reply::Rows = connection.reply().await? else { return Err(SqlError::malformed()) };
        let columns = connection.columns().clone();
        connection.completion().await?;
        let (mut prober, finds_equals) =
            (Prober { connection, info: &info }, !matches!(merge.combine, Combine::KeepAll));
        // Weights are long, and slow a server's temporary table. Those of an aggregate stay out of it.
        let reads_every_row = folds.iter().any(|fold| !matches!(fold, Fold::First | Fold::Extreme { .. }));
        for (key, column) in merge.keys.iter().zip(columns.iter().skip(columns.len() - keys.len())) {
            let is_string = matches!(column.class(), ValueClass::Text | ValueClass::Bytes);
            let value = match reads_every_row && column.class() == ValueClass::Text {
                true => Template::of("MIN(").then(key.expr.clone()).then(")"),
                false => key.expr.clone(),
            };
            let comparable = layout.comparable(&value, key.column, column, &mut prober).await?;
            let Some((place, order)) =
                comparable.filter(|_| !(finds_equals && is_string && column.length > WHOLLY_SORTED_BYTES))
            else {
                return Ok(None);
            };
            if let (Combine::KeepFirst, Order::Bytes { pad }) = (&merge.combine, &order) {
                if info.is_mariadb && is_unicode_space(pad) && column.length > UNICODE_BYTES_IN_MEMORY {
                    return Ok(None);
                }
                // Weights tell 'a' from 'a ', so a shard may return both as distinct.
                layout.can_limit_shards &= pad.is_empty();
            }
            layout.keys.push((place, order, key.is_descending));
        }
        for (index, (fold, column)) in folds.iter().zip(columns.iter()).enumerate() {
            let fold = match (fold, column.class()) {
                (Fold::First, _) => ColumnFold::First,
                (Fold::Count, _) => ColumnFold::Count,
                (Fold::Sum, ValueClass::Decimal) => ColumnFold::Sum,
                (Fold::Average(argument), ValueClass::Decimal) => ColumnFold::Average {
                    sum: layout.hide("SUM(", argument, ")"),
                    count: layout.hide("COUNT(", argument, ")"),
                },
                (Fold::Extreme { call, is_max }, class)
                    if !matches!(class, ValueClass::Members | ValueClass::Bit) =>
                {
                    let is_cut = class == ValueClass::Text && column.length > WHOLLY_SORTED_BYTES;
                    let comparable = layout.comparable(call, Some(index), column, &mut prober).await?;
                    let Some((key, order)) = comparable.filter(|_| !is_cut) else { return Ok(None) };
                    ColumnFold::Extreme { key, order, is_max: *is_max }
                }
                _ => return Ok(None),
            };
            layout.folds.push(fold);
        }
        layout.can_limit_shards &= folds.is_empty() || !merge.keys.is_empty();
        Ok(Some(layout))
    }
}
