//! The commands that carry no statement.

use super::prepared::Statements;
use super::statement::Interpreter;
use super::{Session, login};
use crate::execute::{Collected, Executor, Mode};
use crate::sql::literal::put_name;
use crate::wire::{CapabilityFlags, Command, Completion, ErrorKind, Result, SqlError};

const INIT_DB: u8 = Command::COM_INIT_DB as u8;
pub(super) const PING: u8 = Command::COM_PING as u8;
pub(super) const PREPARE: u8 = Command::COM_STMT_PREPARE as u8;
const FETCH: u8 = Command::COM_STMT_FETCH as u8;
const LONG_DATA: u8 = Command::COM_STMT_SEND_LONG_DATA as u8;
const RESET_STATEMENT: u8 = Command::COM_STMT_RESET as u8;
const CLOSE_STATEMENT: u8 = Command::COM_STMT_CLOSE as u8;
const RESET_CONNECTION: u8 = Command::COM_RESET_CONNECTION as u8;
const CHANGE_USER: u8 = Command::COM_CHANGE_USER as u8;
const FIELD_LIST: u8 = Command::COM_FIELD_LIST as u8;
const STATISTICS: u8 = Command::COM_STATISTICS as u8;
const SET_OPTION: u8 = Command::COM_SET_OPTION as u8;
const PROCESS_INFO: u8 = Command::COM_PROCESS_INFO as u8;
const PROCESS_KILL: u8 = Command::COM_PROCESS_KILL as u8;

impl Session {
    /// The caller sends any error.
    pub(super) async fn rare_command(&mut self, code: u8, argument: &[u8]) -> Result<()> {
        let unknown = || SqlError::new(ErrorKind::ER_UNKNOWN_COM_ERROR, "Unknown command");
        let Executor { engine, state, .. } = &self.interpreter.executor;
        match code {
            PREPARE => self.prepare(argument).await?,
            FETCH => self.fetch(argument).await?,
            LONG_DATA => self.statements.add_long_data(argument, state.max_packet),
            CLOSE_STATEMENT => self.statements.close(argument),
            RESET_STATEMENT => self.statements.reset(argument).map(|()| self.confirm())?,
            INIT_DB => {
                let name = state.variables.dialect.charset.decode(argument);
                self.interpreter.use_schema(&name).map(|()| self.confirm())?;
            }
            PING => self.confirm(),
            RESET_CONNECTION => self.reset().await.map(|()| self.confirm())?,
            CHANGE_USER => self.change_user(argument).await.inspect_err(|_| self.must_end = true)?,
            FIELD_LIST => self.list_fields(argument).await?,
            STATISTICS => {
                let activities = &self.interpreter.activities;
                let text =
                    format!("Uptime: {}  Threads: {}", activities.uptime().as_secs(), activities.count());
                self.responder.channel().put(text.as_bytes());
            }
            SET_OPTION => {
                let &[is_off @ (0 | 1), 0] = argument else { return Err(unknown()) };
                self.responder.set_capability(CapabilityFlags::CLIENT_MULTI_STATEMENTS, is_off == 0);
                self.responder.resume_rows(&Default::default());
                self.confirm();
            }
            PROCESS_INFO => {
                let outcome = self.interpreter.list_processes(false, &mut self.responder);
                self.respond(outcome, false);
            }
            PROCESS_KILL => {
                let id = u32::from_le_bytes(*argument.first_chunk().ok_or_else(SqlError::malformed)?);
                self.interpreter.kill(id.into(), true).await.map(|()| self.confirm())?;
            }
            _ if engine.config.system.ignore_unknown_command => self.confirm(),
            _ => return Err(unknown()),
        }
        Ok(())
    }

    fn confirm(&mut self) {
        self.responder
            .complete(Completion { status: self.interpreter.status(), ..Completion::default() }, false);
    }

    /// Back to the state just after login, but for the schema.
    async fn reset(&mut self) -> Result<()> {
        let Executor { engine, state, .. } = &self.interpreter.executor;
        let schema = state.schema.clone();
        let mut fresh = login::open_state(engine, state.user.clone(), &self.login, &self.activity).await?;
        fresh.schema = schema;
        self.start_afresh(Executor::new(engine.clone(), fresh, self.activity.clone())).await;
        Ok(())
    }

    /// As on a server, the connection ends if the new login fails.
    async fn change_user(&mut self, argument: &[u8]) -> Result<()> {
        *self.login = self.login.change(self.responder.channel(), argument).await?;
        let Self { interpreter, login, activity, responder, .. } = self;
        let engine = interpreter.executor.engine.in_force();
        let executor = login::admit(engine, login, &interpreter.activities, activity, responder).await?;
        self.start_afresh(executor).await;
        Ok(())
    }

    async fn start_afresh(&mut self, executor: Executor) {
        self.interpreter.executor.links.rollback().await;
        self.interpreter = Interpreter::new(executor, self.interpreter.activities.clone());
        self.statements = Statements::default();
    }

    async fn list_fields(&mut self, argument: &[u8]) -> Result<()> {
        let mut parts = argument.splitn(2, |&byte| byte == 0);
        let (mut sql, mut described) = (b"SELECT * FROM ".to_vec(), Collected::default());
        put_name(
            parts.next().unwrap_or_default(),
            &self.interpreter.executor.state.variables.dialect,
            &mut sql,
        );
        if !matches!(parts.next(), None | Some(b"" | b"%" | b"\0")) {
            return Err(SqlError::unsupported("a pattern in COM_FIELD_LIST; use SHOW COLUMNS"));
        }
        let mode = Mode { describes: true, ..Mode::default() };
        self.interpreter.run_first(&sql, &mut self.scan, None, false, mode, &mut described).await?;
        self.responder.list_fields(&described.columns);
        self.confirm();
        Ok(())
    }
}
