//! The number or the moment that a server reads in a literal.

use std::str::FromStr;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use jiff::civil::{DateTime, Time};

use crate::sql::Kind;
use crate::sql::literal::Literal;

/// From here on, a double no longer tells neighbouring integers apart.
const EXACT_DOUBLES: f64 = (1u64 << 53) as f64;
/// Longer numbers are far outside every column's range, and not worth exact arithmetic.
const MAX_NUMBER_LENGTH: usize = 200;

/// A literal that is already a short integer as a server prints it.
#[inline]
pub fn plain_integer<'a>(literal: &'a Literal<'_>) -> Option<&'a str> {
    let digits: &[u8] = match literal {
        Literal::Number { negative: false, digits, kind: Kind::Integer } => digits,
        Literal::String { bytes, .. } if bytes.iter().all(u8::is_ascii_digit) => bytes,
        _ => return None,
    };
    let is_plain = matches!(digits, [b'0'] | [b'1'..=b'9', ..]) && digits.len() < 20;
    str::from_utf8(digits).ok().filter(|_| is_plain)
}

fn exact_number(text: &[u8]) -> Option<BigDecimal> {
    let text =
        str::from_utf8(text).ok().filter(|text| text.len() <= MAX_NUMBER_LENGTH && !text.contains('_'))?;
    let number = BigDecimal::from_str(text).ok()?;
    (number.fractional_digit_count().unsigned_abs() <= MAX_NUMBER_LENGTH as u64).then_some(number)
}

/// The value of a literal in a comparison with a numeric column, where no rounding is involved.
pub fn compared_number(literal: &Literal<'_>) -> Option<BigDecimal> {
    // Floats and strings are compared as doubles.
    let as_double = |number: BigDecimal| {
        (number.is_integer() && number.to_f64()?.abs() < EXACT_DOUBLES).then_some(number)
    };
    match literal {
        Literal::Number { negative, digits, kind } => {
            let number = exact_number(digits).map(|number| if *negative { -number } else { number })?;
            if *kind == Kind::Float { as_double(number) } else { Some(number) }
        }
        Literal::String { bytes, .. } => as_double(exact_number(bytes)?),
        _ => None,
    }
}

pub fn stored_number(literal: &Literal<'_>, is_whole: bool) -> Option<BigDecimal> {
    match literal {
        Literal::Number { negative, digits, kind } => {
            let number = exact_number(digits).map(|number| if *negative { -number } else { number })?;
            let rounds_to_even = is_whole && *kind == Kind::Float;
            Some(if rounds_to_even { number.with_scale_round(0, RoundingMode::HalfEven) } else { number })
        }
        Literal::String { bytes, .. } => exact_number(bytes.trim_ascii()),
        _ => None,
    }
}

/// The common spellings of a valid date, with or without a time.
pub fn read_moment(literal: &Literal<'_>) -> Option<DateTime> {
    let text: &[u8] = match literal {
        Literal::Number { negative: false, digits: digits @ [b'1'..=b'9', ..], kind: Kind::Integer } => {
            digits
        }
        Literal::String { bytes, .. } | Literal::Moment(bytes) => bytes,
        _ => return None,
    };
    let text = str::from_utf8(text).ok().filter(|text| text.is_ascii())?;
    let (text, fraction) = text.split_once('.').filter(|(head, _)| head.len() > 13).unwrap_or((text, ""));
    let fields: Vec<&str> = match text.len() {
        8 | 14 if text.bytes().all(|byte| byte.is_ascii_digit()) => [0..4, 4..6, 6..8, 8..10, 10..12, 12..14]
            .into_iter()
            .filter_map(|field| text.get(field))
            .collect(),
        _ => text.split(['-', '/', '.', ' ', 'T', ':']).collect(),
    };
    let is_digits = |field: &&str| field.bytes().all(|byte| byte.is_ascii_digit());
    let is_known = matches!(fields.len(), 3 | 6) && fields[0].len() == 4 && fraction.len() <= 6;
    (is_known && fields.iter().chain([&fraction]).all(is_digits)).then_some(())?;
    let field = |index: usize| fields.get(index).map_or(Some(0), |field| field.parse::<i8>().ok());
    let time = Time::new(field(3)?, field(4)?, field(5)?, format!("{fraction:0<9}").parse().ok()?).ok()?;
    Some(jiff::civil::Date::new(fields[0].parse().ok()?, field(1)?, field(2)?).ok()?.to_datetime(time))
}
