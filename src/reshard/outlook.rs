//! What an operator is told before a reshard: the rows in each shard, now and afterwards.

use indicatif::HumanCount;

use super::job::Job;
use super::survey::Survey;
use crate::layout::Rule;

#[derive(Default)]
pub struct Outlook {
    pub text: String,
    pub moving_rows: u64,
}

impl Outlook {
    pub(super) fn add(&mut self, job: &Job, survey: &Survey) {
        let (subject, moving) = (&job.subject, HumanCount(survey.moving));
        let summary = match survey.after.iter().sum::<u64>() {
            _ if job.is_whole() => format!("{moving} rows are copied"),
            _ if subject.target.rule == Rule::Global => format!("{moving} rows are moved or copied"),
            all => {
                let share = 100.0 * survey.moving as f64 / all.max(1) as f64;
                format!("{moving} of {} rows move ({share:.1}%)", HumanCount(all))
            }
        };
        let width = subject.sites.iter().map(|site| site.label.len()).max().unwrap_or(0).max("shard".len());
        self.text +=
            &format!("{}: {summary}\n  {:width$} {:>14} {:>14}\n", subject.label, "shard", "now", "after");
        for (index, site) in subject.sites.iter().enumerate() {
            let [now, after] =
                [survey.now[index], survey.after[index]].map(|rows| HumanCount(rows).to_string());
            let remark = if survey.missing.contains(&index) { "  (new table)" } else { "" };
            self.text += &format!("  {:width$} {now:>14} {after:>14}{remark}\n", site.label);
        }
        self.moving_rows += survey.moving;
    }
}
