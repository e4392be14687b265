//! The properties of the date functions.

use jiff::tz::{Offset, TimeZone};

use super::functions::{Definition, MOST, Source, fixed};
use super::release::Release;
use crate::config::folder::Value;
use crate::partition::{Algorithm, DateFormat, DateRule, Moment, Periods};

/// A function's format, and the dates written in it.
struct Dates {
    format: DateFormat,
    begin: Option<Moment>,
    end: Option<Moment>,
}

impl Dates {
    fn read(source: &Source, default_format: Option<&str>) -> Option<Self> {
        let (begin, end) = (source.settings.get("sBeginDate"), source.settings.get("sEndDate"));
        let format = format(source, default_format)?;
        let [first, last] = [&begin, &end].map(|value| match value {
            Some(value) => format.parse(value.text()).map(Some).map_err(|error| {
                value.refuse::<()>(format!("cannot be read: {error}"));
            }),
            None => Ok(None),
        });
        match (first.ok()?, last.ok()?) {
            (None, Some(_)) => end?.refuse("needs an sBeginDate; add one"),
            (Some(first), Some(last)) if last.instant < first.instant => {
                end?.refuse("is before sBeginDate; correct one of them")
            }
            (begin, end) => Some(Self { format, begin, end }),
        }
    }

    fn required_begin(&self, source: &Source) -> Option<Moment> {
        source.settings.required("sBeginDate").and(self.begin)
    }

    fn define(self, periods: Periods, size: Option<i64>) -> Option<Definition> {
        fixed(Algorithm::Dates(DateRule { format: self.format, periods }), size.map(|size| size as usize))
    }
}

fn format(source: &Source, default: Option<&str>) -> Option<DateFormat> {
    let named = source.settings.get("timeZone");
    let named = named.as_ref().or(source.folder.variables.jvm_option("user.timezone"));
    let zone = named.and_then(time_zone).unwrap_or_else(TimeZone::system);
    if let (Some(default), None) = (default, source.settings.get("dateFormat")) {
        return DateFormat::new(default, zone).ok();
    }
    let pattern = source.settings.required("dateFormat")?;
    if pattern.text().contains('m') && !pattern.text().contains(['M', 'H', 'h']) {
        pattern.at.warn(
            "in dateFormat, `mm` means minutes and `MM` the month; rows are placed without their month",
        );
    }
    DateFormat::new(pattern.text(), zone)
        .map_or_else(|error| pattern.refuse(format!("is not valid: {error}")), Some)
}

fn time_zone(value: &Value) -> Option<TimeZone> {
    java_offset(value.text()).map(TimeZone::fixed).or_else(|| TimeZone::get(value.text()).ok()).or_else(
        || {
            value.refuse(
                "is not in this system's time zone database; write a name such as Asia/Shanghai, or GMT+8",
            )
        },
    )
}

/// `GMT+8`, `GMT+08:00` or `GMT+0800`.
fn java_offset(name: &str) -> Option<Offset> {
    let signed = name.strip_prefix("GMT")?;
    let digits = signed.strip_prefix(['+', '-'])?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() > 2 => digits.split_at_checked(digits.len() - 2)?,
        None => (digits, "0"),
    };
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    let seconds =
        (i32::from(hours) * 60 + i32::from(minutes)) * if signed.starts_with('-') { -60 } else { 60 };
    Offset::from_seconds(seconds).ok().filter(|_| hours < 24 && minutes < 60)
}

pub(super) fn days(source: &Source) -> Option<Definition> {
    source.settings.ignore(&["sPartionDay"]);
    let natural = source.settings.get("sNaturalDay").is_some_and(|value| value.text() == "1");
    let dates = Dates::read(source, None)?;
    let span = dates.begin.zip(dates.end);
    let count = |days| span.map(|(begin, end)| Periods::count(begin.instant, end.instant, days));
    if natural && source.release >= Release::V1_6_7_4 && count(1).is_none_or(|days| days >= 28) {
        return dates.define(Periods::DayOfMonth, count(1));
    }
    let (begin, days) = (dates.required_begin(source), source.positive("sPartionDay"));
    let (begin, days) = (begin?.instant, days?.into());
    dates.define(Periods::Days { begin, days, cycle: count(days) }, count(days))
}

pub(super) fn months(source: &Source) -> Option<Definition> {
    let has_defaults = source.release > Release::V1_6_5;
    let dates = Dates::read(source, has_defaults.then_some("yyyy-MM-dd"))?;
    let (first, cycle) = match dates.begin {
        None if has_defaults => (0, Some(12)),
        _ => month_span(source, &dates)?,
    };
    dates
        .define(Periods::Months { first, cycle, earlier_go_first: source.release > Release::V1_6_7_4 }, cycle)
}

pub(super) fn months_with_history(source: &Source) -> Option<Definition> {
    let dates = Dates::read(source, None)?;
    if source.release == Release::V1_6_5 {
        return source.class.refuse("is not in Mycat 1.6.5; correct mycatVersion in server.xml");
    }
    let (first, cycle) = month_span(source, &dates)?;
    dates.define(Periods::Months { first, cycle, earlier_go_first: false }, None)
}

fn month_span(source: &Source, dates: &Dates) -> Option<(i64, Option<i64>)> {
    let first = dates.required_begin(source)?.month_number();
    Some((first, dates.end.map(|end| (end.month_number() - first).max(0) + 1)))
}

pub(super) fn hashed_days(source: &Source) -> Option<Definition> {
    let (days, group) = (source.positive("sPartionDay"), source.settings.required("groupPartionSize"));
    let group = group.and_then(|group| group.number(1..=100_000));
    let dates = Dates::read(source, None)?;
    let begin = dates.required_begin(source)?.instant;
    dates.define(Periods::HashedDays { begin, days: days?.into(), group: group? }, None)
}

pub(super) fn age(source: &Source) -> Option<Definition> {
    let hot_days = source.settings.required("sLastDay").and_then(|days| days.number(0..=MOST));
    let days = source.positive("sPartionDay");
    Dates::read(source, None)?.define(Periods::Age { hot_days: hot_days?.into(), days: days?.into() }, None)
}
