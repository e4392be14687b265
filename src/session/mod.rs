//! One client: its login, its commands, and the statements among them.

mod accounting;
mod commands;
mod login;
mod prepared;
mod responder;
mod statement;

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use tokio::net::TcpStream;

use self::accounting::Accounts;
use self::commands::{PING, PREPARE};
use self::prepared::Statements;
use self::responder::Responder;
use self::statement::Interpreter;
use crate::execute::{Engine, Mode};
use crate::sql::Scan;
use crate::transaction::{Activities, Activity};
use crate::wire::handshake::Login;
use crate::wire::{CapabilityFlags, Command, Completion, ErrorKind, Result, SqlError};

/// Buffers that a command has grown past this size are given back.
const KEPT_BUFFER: usize = 16 << 10;

const QUERY: u8 = Command::COM_QUERY as u8;
const EXECUTE: u8 = Command::COM_STMT_EXECUTE as u8;

struct Session {
    interpreter: Interpreter,
    responder: Responder,
    activity: Arc<Activity>,
    scan: Scan,
    statements: Statements,
    accounts: Accounts,
    login: Box<Login>,
    must_end: bool,
}

/// Serves a client until it leaves. Dropping the future rolls its transaction back.
pub async fn serve(
    socket: std::net::TcpStream,
    engine: Arc<Engine>,
    activities: Arc<Activities>,
    activity: Arc<Activity>,
) -> io::Result<()> {
    let Some((responder, executor, login)) =
        Box::pin(login::log_in(TcpStream::from_std(socket)?, engine, &activities, &activity)).await?
    else {
        return Ok(());
    };
    let mut session = Session {
        accounts: Accounts::new(&executor),
        interpreter: Interpreter::new(executor, activities),
        responder,
        activity,
        scan: Scan::default(),
        statements: Statements::default(),
        login,
        must_end: false,
    };
    let outcome = session.run().await;
    session.interpreter.executor.links.rollback().await;
    outcome
}

impl Session {
    async fn run(&mut self) -> io::Result<()> {
        let mut command = Vec::new();
        while !self.must_end {
            self.responder.receive(&mut command).await?;
            let (&code, argument) = command.split_first().unwrap_or((&(Command::COM_SLEEP as u8), &[]));
            let shown = match code {
                QUERY | PREPARE => argument,
                EXECUTE => self.statements.shown(argument),
                _ => &[],
            };
            if code == Command::COM_QUIT as u8 || !self.activity.begin(shown, self.accounts.begin()) {
                self.account_for_command(code, &[]);
                return Ok(());
            }
            while self.interpreter.executor.engine.traffic.is_paused()
                && !self.interpreter.executor.links.in_transaction()
            {
                self.activity.end(false, Instant::now());
                Box::pin(self.interpreter.executor.engine.traffic.resumption()).await;
                self.activity.begin(shown, Instant::now());
            }
            if self.interpreter.executor.engine.is_replaced()
                && let Err(error) = self.interpreter.executor.follow_reload()
            {
                self.responder.fail(&error);
                return self.responder.finish_command().await;
            }
            self.command(code, argument).await;
            let was_batched = self.interpreter.executor.state.usage.was_batched;
            let now = self.account_for_command(code, argument);
            // A write may hand the core to the client and leave its caches cold, so a batch's sessions write last.
            if was_batched {
                let_others_run().await;
            }
            self.responder.finish_command().await?;
            self.activity.end(self.interpreter.executor.links.in_transaction(), now);
            if command.capacity() > KEPT_BUFFER {
                command = Vec::new();
                self.scan.trim();
            }
        }
        Ok(())
    }

    async fn command(&mut self, code: u8, argument: &[u8]) {
        let answered = match code {
            QUERY | PING if self.interpreter.executor.engine.is_offline() && is_health_check(argument) => {
                Err(SqlError::new(ErrorKind::ER_SERVER_SHUTDOWN, "The server is offline"))
            }
            QUERY => return self.query(argument).await,
            EXECUTE => self.execute(argument).await,
            _ => Box::pin(self.rare_command(code, argument)).await,
        };
        if let Err(error) = answered {
            self.respond(Err(error), false);
        }
    }

    async fn query(&mut self, mut sql: &[u8]) {
        let allows_several = self.responder.capabilities().contains(CapabilityFlags::CLIENT_MULTI_STATEMENTS);
        loop {
            let run = self.interpreter.run_first(
                sql,
                &mut self.scan,
                None,
                allows_several,
                Mode::default(),
                &mut self.responder,
            );
            match run.await {
                Ok((completion, Some(rest))) => {
                    self.respond(Ok(completion), true);
                    self.account_for_statement(&sql[..rest]);
                    sql = &sql[rest..];
                }
                outcome => return self.respond(outcome.map(|(completion, _)| completion), false),
            }
        }
    }

    /// Ends the answer to one statement or command.
    fn respond(&mut self, outcome: Result<Completion>, has_more: bool) {
        let has_rows = self.responder.is_in_rows();
        match self.interpreter.conclude(outcome, has_rows) {
            Ok(completion) => self.responder.complete(completion, has_more),
            Err(error) => self.responder.fail(&error),
        }
    }
}

/// Goes to the back of the run queue. Tokio's own yield would also poll for I/O, which is a system call.
async fn let_others_run() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Load balancers send a ping, which has no argument, or this query.
fn is_health_check(argument: &[u8]) -> bool {
    let letters = argument.iter().filter(|&&byte| !byte.is_ascii_whitespace() && byte != b';');
    argument.is_empty() || letters.map(u8::to_ascii_lowercase).eq(*b"selectuser()")
}
