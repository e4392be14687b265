//! The CREATE statement of a stage.

use crate::backend::ServerInfo;
use crate::catalog::ColumnKind;
use crate::plan::Stage;
use crate::sql::literal::quote_name;
use crate::wire::{Column, ColumnFlags, Columns, Result, ValueClass};

/// Longer strings go into TEXT and BLOB columns, which keep rows within the size limit.
const MAX_INLINE_CHARS: u32 = 512;
/// What an index takes of a long string.
const INDEXED_CHARS: usize = 64;
const MAX_WHOLLY_INDEXED_CHARS: usize = 191;
const MAX_INDEXES: usize = 32;
/// What the MEMORY engine adds to a row, and to it for each index, at most.
const ROW_OVERHEAD: u64 = 32;

pub struct Definition {
    /// The columns and indexes, in parentheses. Indexes must be declared here: ALTER would be a second copy.
    pub sql: String,
    /// A row's size in the MEMORY engine, which pads every value; `None` if it cannot hold the columns.
    pub memory_per_row: Option<u64>,
}

pub fn stage_definition(stage: &Stage, fetched: &Columns, info: &ServerInfo) -> Result<Definition> {
    let (mut parts, mut indexes, mut width) = (Vec::new(), Vec::new(), Some(0));
    for (column, result) in stage.columns.iter().zip(fetched.iter()) {
        let name = quote_name(&column.name);
        let declared = match column.base.as_ref().map(|(table, index)| &table.columns[*index]) {
            Some(base) if base.is_json_text => "json".to_owned(),
            Some(base) => base
                .collation
                .iter()
                .fold(base.declared.clone(), |declared, collation| format!("{declared} COLLATE {collation}")),
            None => column_type(&result, info)?,
        };
        let kind = ColumnKind::of(&declared);
        let is_long = matches!(kind, ColumnKind::Text { max_chars: None } | ColumnKind::Json)
            || declared.ends_with("blob")
            || result.class() == ValueClass::Geometry;
        width = width.filter(|_| !is_long).map(|width| width + u64::from(result.length) + 2);
        match kind {
            _ if !column.is_indexed || kind == ColumnKind::Json || indexes.len() == MAX_INDEXES => {}
            ColumnKind::Text { max_chars: Some(..=MAX_WHOLLY_INDEXED_CHARS) } => {
                indexes.push(format!("KEY ({name})"))
            }
            ColumnKind::Binary if result.length as usize <= MAX_WHOLLY_INDEXED_CHARS => {
                indexes.push(format!("KEY ({name})"))
            }
            ColumnKind::Text { .. } | ColumnKind::Binary => {
                indexes.push(format!("KEY ({name}({INDEXED_CHARS}))"))
            }
            _ if matches!(result.class(), ValueClass::Json | ValueClass::Geometry | ValueClass::Null) => {}
            _ => indexes.push(format!("KEY ({name})")),
        }
        // A zero date IS NULL only in a NOT NULL column.
        let is_lenient = column.is_lenient && !matches!(kind, ColumnKind::Date | ColumnKind::DateTime { .. });
        let is_required =
            column.base.is_some() && !is_lenient && result.flags.contains(ColumnFlags::NOT_NULL_FLAG);
        let attributes = match (column.is_invisible, is_required) {
            (true, _) => "NULL INVISIBLE",
            (false, true) => "NOT NULL",
            (false, false) => "NULL",
        };
        parts.push(format!("{name} {declared} {attributes}"));
    }
    let memory_per_row = width.map(|width| width + ROW_OVERHEAD * (1 + indexes.len() as u64));
    parts.append(&mut indexes);
    Ok(Definition { sql: format!("({})", parts.join(", ")), memory_per_row })
}

/// A type that holds every value of a column of a raw result, and that behaves like it.
pub fn column_type(column: &Column<'_>, info: &ServerInfo) -> Result<String> {
    let (unsigned, digits) = (if column.is_unsigned() { " unsigned" } else { "" }, column.decimals.min(6));
    Ok(match column.class() {
        ValueClass::Null => "binary(0)".to_owned(),
        ValueClass::Integer if column.kind == crate::wire::ColumnType::MYSQL_TYPE_YEAR => "year".to_owned(),
        ValueClass::Integer => format!("bigint{unsigned}"),
        ValueClass::Decimal => {
            let scale = u32::from(column.decimals).min(if info.is_mariadb { 38 } else { 30 });
            format!("decimal({},{scale})", column.length.clamp(scale.max(1), 65))
        }
        ValueClass::Float if !column.has_fixed_decimals() => "float".to_owned(),
        ValueClass::Float | ValueClass::Double if column.has_fixed_decimals() => {
            format!("double(255,{})", column.decimals)
        }
        ValueClass::Float | ValueClass::Double => "double".to_owned(),
        ValueClass::Date => "date".to_owned(),
        ValueClass::DateTime => format!("datetime({digits})"),
        ValueClass::Time => format!("time({digits})"),
        ValueClass::Bit => format!("bit({})", column.length.clamp(1, 64)),
        ValueClass::Json => "json".to_owned(),
        ValueClass::Geometry => "geometry".to_owned(),
        ValueClass::Bytes if column.length > MAX_INLINE_CHARS => "longblob".to_owned(),
        ValueClass::Bytes => format!("varbinary({})", column.length),
        ValueClass::Text | ValueClass::Members => {
            let collation = info.collation(column.collation)?;
            match column.length.div_ceil(collation.max_char_bytes) {
                chars @ ..=MAX_INLINE_CHARS => format!("varchar({chars}) COLLATE {}", collation.name),
                _ => format!("longtext COLLATE {}", collation.name),
            }
        }
    })
}
