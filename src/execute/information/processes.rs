//! The process list: this proxy's clients, and of those only the user's own.

use crate::execute::Executor;

pub const PROCESS_TITLES: [&str; 8] = ["Id", "User", "Host", "db", "Command", "Time", "State", "Info"];

impl Executor {
    /// A row of [`PROCESS_TITLES`] for each session. Statements are cut to `shown` characters.
    pub fn processes(&self, shown: usize) -> Vec<[Option<String>; 8]> {
        let mut sessions = self.state.sessions.upgrade().map(|all| all.all()).unwrap_or_default();
        sessions.sort_by_key(|session| session.id);
        let rows = sessions.iter().filter_map(|session| {
            let status = session.status();
            let info = self.state.variables.dialect.charset.decode(&status.statement);
            let (command, state) = if status.is_busy { ("Query", "executing") } else { ("Sleep", "") };
            Some([
                Some(session.id.to_string()),
                Some(status.user.clone().filter(|user| *user == self.state.user.name)?),
                Some(session.address.to_string()),
                status.schema.clone(),
                Some(command.to_owned()),
                Some(status.since.elapsed().as_secs().to_string()),
                Some(state.to_owned()),
                status.is_busy.then(|| info.chars().take(shown).collect()),
            ])
        });
        rows.collect()
    }
}
