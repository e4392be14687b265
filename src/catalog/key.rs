//! From a literal to the text that the partition function is given: the value as the key column reads it.

use std::borrow::Cow;
use std::sync::Arc;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use jiff::civil::DateTime;

use super::reading::{compared_number, plain_integer, read_moment, stored_number};
use super::{ColumnInfo, ColumnKind, TableInfo};
use crate::config::{Placement, Table};
use crate::partition::{Function, clean_key};
use crate::sql::literal::Literal;

#[derive(Clone, Debug)]
pub struct ShardKey {
    pub column: usize,
    pub function: Arc<Function>,
    info: ColumnInfo,
    trims: bool,
    /// Whether equal keys are always spelt alike.
    is_exact: bool,
    is_unique: bool,
    /// Whether a stored row may be in any shard, whatever its key.
    is_adrift: bool,
    /// During a reshard, the same column under each former function.
    formers: Vec<ShardKey>,
}

/// Where rows whose key equals a literal can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sought {
    Nowhere,
    At(usize),
    /// The one row is here, unless it was stored in another spelling.
    Likely(usize),
    /// A reshard moves the key.
    Either {
        new: usize,
        former: usize,
    },
    Anywhere,
}

/// One end of a range of keys, itself included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Integer(i128),
    Moment(DateTime),
}

impl ShardKey {
    pub(super) fn of(table: &TableInfo, trims: bool) -> Option<Self> {
        let (name, function) = Self::rule_of(&table.config)?;
        let column = table.column(name)?;
        let info = table.columns[column].clone();
        let is_binary = info.collation.as_ref().is_none_or(|collation| collation.ends_with("_bin"));
        let is_exact = is_binary || table.config.exact_keys;
        let key = Self {
            is_exact,
            is_unique: table.is_unique(column),
            is_adrift: function.moves_with_clock()
                || table.config.is_scattered && function.formers().is_empty(),
            ..Self::for_stored(column, &info, function, trims)
        };
        let former = |function: &Arc<Function>| Self { function: function.clone(), ..key.clone() };
        Some(Self { formers: function.formers().iter().map(former).collect(), ..key })
    }

    /// A key that only places values read from the table.
    pub fn for_stored(column: usize, info: &ColumnInfo, function: &Arc<Function>, trims: bool) -> Self {
        let (is_adrift, function, info) = (function.moves_with_clock(), function.clone(), info.clone());
        Self {
            column,
            function,
            info,
            trims,
            is_exact: true,
            is_unique: false,
            is_adrift,
            formers: Vec::new(),
        }
    }

    /// A table's key column and function. A child has its parent's if it refers to the parent's key.
    pub fn rule_of(table: &Table) -> Option<(&str, &Arc<Function>)> {
        match &table.placement {
            Placement::Rule { column, function } => Some((column, function)),
            Placement::Child { parent, join_key, parent_key } => {
                let (column, function) = Self::rule_of(parent)?;
                column.eq_ignore_ascii_case(parent_key).then_some((join_key, function))
            }
            Placement::Single | Placement::Global => None,
        }
    }

    /// Whether equal keys are always on one shard.
    pub fn decides_shard(&self) -> bool {
        self.is_exact && !self.is_adrift && self.formers.is_empty()
    }

    pub fn is_unique(&self) -> bool {
        self.is_unique
    }

    pub fn kind(&self) -> ColumnKind {
        self.info.kind
    }

    pub(super) fn places_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.function, &other.function) || self.function == other.function
    }

    /// The shard for a key text; `Err` has the reason that there is none.
    pub fn place(&self, key: &str) -> Result<usize, crate::partition::Unplaced> {
        self.function.place(self.cleaned(key))
    }

    pub fn slot(&self, key: &str) -> Option<u32> {
        self.function.slot(self.cleaned(key))
    }

    fn cleaned<'a>(&self, key: &'a str) -> &'a str {
        if self.trims { clean_key(key) } else { key }
    }

    #[inline]
    pub fn seek(&self, literal: &Literal<'_>) -> Sought {
        let widen = |sought, former: &Self| match (sought, former.seek_own(literal)) {
            (own, theirs) if own == theirs => own,
            (only, Sought::Nowhere) | (Sought::Nowhere, only) => only,
            (Sought::At(new), Sought::At(former)) => Sought::Either { new, former },
            _ => Sought::Anywhere,
        };
        self.formers.iter().fold(self.seek_own(literal), widen)
    }

    /// Where the former functions put a row that is given this literal, if that can be told.
    pub fn former_shards(&self, literal: &Literal<'_>) -> Option<Vec<usize>> {
        (!self.is_adrift).then_some(())?;
        let shards = self.formers.iter().map(|former| Some(former.place(&former.stored(literal)?).ok()));
        Some(shards.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    }

    #[inline]
    fn seek_own(&self, literal: &Literal<'_>) -> Sought {
        if self.is_adrift {
            return Sought::Anywhere;
        }
        let at = |key: &str| self.place(key).map_or(Sought::Nowhere, Sought::At);
        match (self.info.kind, literal) {
            (_, Literal::Null) => Sought::Nowhere,
            (ColumnKind::Integer { .. }, _) if let Some(digits) = plain_integer(literal) => at(digits),
            (ColumnKind::Integer { .. } | ColumnKind::Decimal { .. }, _) => match compared_number(literal) {
                Some(number) if number.with_scale(self.scale()) == number => at(&self.print_number(&number)),
                _ => Sought::Anywhere,
            },
            (ColumnKind::Date | ColumnKind::DateTime { .. }, _) => match read_moment(literal) {
                Some(moment) if self.truncated(moment) == moment => at(&self.print_moment(moment)),
                _ => Sought::Anywhere,
            },
            (ColumnKind::Binary, Literal::Hex(bytes)) => at(&String::from_utf8_lossy(bytes)),
            (ColumnKind::Binary, Literal::String { bytes, .. }) => at(&String::from_utf8_lossy(bytes)),
            (ColumnKind::Text { .. }, Literal::String { bytes, charset: Some(charset) }) => {
                let key = charset.decode(bytes);
                let has_one_spelling =
                    || key.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_alphabetic());
                match at(&key) {
                    _ if !self.trims && key.ends_with(' ') => Sought::Anywhere,
                    found if self.is_exact || has_one_spelling() => found,
                    Sought::At(shard) if self.is_unique => Sought::Likely(shard),
                    _ => Sought::Anywhere,
                }
            }
            _ => Sought::Anywhere,
        }
    }

    /// The least (or greatest) key that can lie on the inner side of `literal`.
    pub fn bound(&self, literal: &Literal<'_>, is_low: bool, is_strict: bool) -> Option<Bound> {
        match self.info.kind {
            ColumnKind::Integer { .. } | ColumnKind::Decimal { scale: 0 } => {
                let number = compared_number(literal)?;
                let whole = number
                    .with_scale_round(0, if is_low { RoundingMode::Ceiling } else { RoundingMode::Floor });
                let step = i128::from(is_strict && whole == number);
                whole.to_i128()?.checked_add(if is_low { step } else { -step }).map(Bound::Integer)
            }
            ColumnKind::Date | ColumnKind::DateTime { .. } => {
                let step = jiff::SignedDuration::from_micros((is_strict && !is_low).into());
                let moment = read_moment(literal)?.checked_sub(step).ok()?;
                Some(Bound::Moment(if is_low { self.truncated(moment) } else { moment }))
            }
            _ => None,
        }
    }

    /// The shards that can hold keys between two bounds; `None` for all.
    pub fn shards_between(&self, low: Option<Bound>, high: Option<Bound>) -> Option<Vec<usize>> {
        let integer = |bound| if let Some(Bound::Integer(number)) = bound { Some(number) } else { None };
        let moment = |bound| if let Some(Bound::Moment(moment)) = bound { Some(moment) } else { None };
        if low.zip(high).is_some_and(|(low, high)| low > high) {
            return Some(Vec::new());
        }
        let (min, max) = match self.info.kind {
            ColumnKind::Integer { min, max } => (min, max),
            _ => (i128::MIN, i128::MAX),
        };
        let mut shards = match low.or(high).filter(|_| !self.is_adrift)? {
            Bound::Integer(_) => {
                self.function.integer_range(integer(low).unwrap_or(min), integer(high).unwrap_or(max))
            }
            Bound::Moment(_) => {
                let high = moment(high);
                self.function.date_range(moment(low).map(|low| with_month_zero(low, high)), high)
            }
        }?;
        for former in &self.formers {
            shards.extend(former.shards_between(low, high)?);
        }
        Some(shards)
    }

    /// The key of a row that is given this literal. `None` if a backend must evaluate [`Self::cast`].
    #[inline]
    pub fn stored<'a>(&'a self, literal: &'a Literal<'_>) -> Option<Cow<'a, str>> {
        Some(match (self.info.kind, literal) {
            (ColumnKind::Integer { min, max }, _)
                if let Some(digits) = plain_integer(literal)
                    && digits.parse().is_ok_and(|number: i64| (min..=max).contains(&number.into())) =>
            {
                digits.into()
            }
            (_, Literal::Null) if self.info.is_nullable => "NULL".into(),
            (_, Literal::Default) if self.info.has_computed_default => return None,
            (_, Literal::Default) if let Some(default) = &self.info.default => {
                self.of_printed(default).into()
            }
            (_, Literal::Default) if self.info.is_nullable => "NULL".into(),
            // Outside strict mode the column takes its type's zero value.
            (_, Literal::Null | Literal::Default) => self.of_printed("").into(),
            (ColumnKind::Integer { .. } | ColumnKind::Decimal { .. }, _) => {
                self.print_number(&stored_number(literal, self.scale() == 0)?).into()
            }
            (ColumnKind::Date | ColumnKind::DateTime { .. }, _) => {
                let moment = read_moment(literal)?;
                // Servers differ in whether they round a fraction that does not fit.
                let fits = moment.subsec_nanosecond() == self.truncated(moment).subsec_nanosecond();
                fits.then(|| self.print_moment(self.truncated(moment)))?.into()
            }
            (ColumnKind::Binary, Literal::Hex(bytes)) => String::from_utf8_lossy(bytes),
            (ColumnKind::Binary, Literal::String { bytes, .. }) => String::from_utf8_lossy(bytes),
            (_, Literal::String { bytes, charset: Some(charset) }) => self.fitted(charset.decode(bytes)),
            _ => self.fitted(plain_integer(literal)?.into()),
        })
    }

    /// A number as a column of integers or decimals would round it.
    pub fn stored_digits(info: &ColumnInfo, literal: &Literal<'_>) -> Option<String> {
        let scale = if let ColumnKind::Decimal { scale } = info.kind { scale } else { 0 };
        Some(
            stored_number(literal, scale == 0)?
                .with_scale_round(scale, RoundingMode::HalfUp)
                .to_plain_string(),
        )
    }

    /// An expression for `value` as the column would store it, to be read by [`Self::of_printed`].
    pub fn cast(&self, value: &[u8]) -> Vec<u8> {
        let target = match self.info.kind {
            ColumnKind::Integer { .. } | ColumnKind::Decimal { .. } => "DECIMAL(65,30)".to_owned(),
            ColumnKind::Date => "DATE".to_owned(),
            ColumnKind::DateTime { digits, .. } => format!("DATETIME({digits})"),
            _ => "CHAR CHARACTER SET utf8mb4".to_owned(),
        };
        [b"CAST(", value, b" AS ", target.as_bytes(), b")"].concat()
    }

    /// The key for a value as a server prints it. The empty text stands for the type's zero value.
    pub fn of_printed(&self, text: &str) -> String {
        let literal = Literal::String { bytes: text.as_bytes().into(), charset: None };
        match self.info.kind {
            ColumnKind::Integer { min, max }
                if let Ok(number) = text.parse::<i64>()
                    && (min..=max).contains(&number.into()) =>
            {
                itoa::Buffer::new().format(number).to_owned()
            }
            ColumnKind::Integer { .. } | ColumnKind::Decimal { .. } => {
                self.print_number(&stored_number(&literal, false).unwrap_or_default())
            }
            ColumnKind::Date | ColumnKind::DateTime { .. } => match read_moment(&literal) {
                Some(moment) => self.print_moment(moment),
                None if text.is_empty() && self.info.kind == ColumnKind::Date => "0000-00-00".to_owned(),
                None if text.is_empty() => "0000-00-00 00:00:00".to_owned(),
                None => text.to_owned(),
            },
            _ => self.fitted(text.into()).into_owned(),
        }
    }

    fn scale(&self) -> i64 {
        if let ColumnKind::Decimal { scale } = self.info.kind { scale } else { 0 }
    }

    fn print_number(&self, number: &BigDecimal) -> String {
        let rounded = number.with_scale_round(self.scale(), RoundingMode::HalfUp);
        match self.info.kind {
            ColumnKind::Integer { min, max } => rounded.clamp(min.into(), max.into()).to_plain_string(),
            _ => rounded.to_plain_string(),
        }
    }

    /// Without the part that the column cannot hold.
    fn truncated(&self, moment: DateTime) -> DateTime {
        let ColumnKind::DateTime { digits, .. } = self.info.kind else { return moment.date().into() };
        let surplus = moment.subsec_nanosecond() % 10i32.pow(9 - digits);
        moment - jiff::SignedDuration::from_nanos(surplus.into())
    }

    fn print_moment(&self, moment: DateTime) -> String {
        self.function.date_key(moment).unwrap_or_else(|| match self.info.kind {
            ColumnKind::DateTime { digits, .. } => {
                format!("{} {:.*}", moment.date(), digits as usize, moment.time())
            }
            _ => moment.date().to_string(),
        })
    }

    /// Outside strict mode, text that is too long is cut.
    fn fitted<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        match self.info.kind {
            ColumnKind::Text { max_chars: Some(limit) } if text.len() > limit => {
                text.chars().take(limit).collect()
            }
            _ => text,
        }
    }
}

/// A lax server stores dates such as 2020-00-15. They sort just before the new year, and Mycat places
/// them from 30 November on, so a range over that moment must start no later.
fn with_month_zero(low: DateTime, high: Option<DateTime>) -> DateTime {
    let last_moment = jiff::civil::date(low.year(), 12, 31).at(23, 59, 59, 999_999_000);
    let first_place = jiff::civil::date(low.year(), 11, 30).into();
    if high.is_none_or(|high| high >= last_moment) { low.min(first_place) } else { low }
}
