use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use mycat_rs::sandbox::{Installation, tools_dir};

use super::Flavour;

const INSTALL: &str = "run scripts/test, which installs what the tests need";

pub fn installation(flavour: Flavour) -> Installation {
    Installation::find(flavour).unwrap_or_else(|error| panic!("{error}; or {INSTALL}"))
}

/// The binary under test.
pub fn mycat() -> Command {
    let built = || env!("CARGO_BIN_EXE_mycat-rs").into();
    let mut command = Command::new(std::env::var_os("MYCAT_BINARY").unwrap_or_else(built));
    command.env_remove("MYCAT_HOME");
    command
}

/// A Python that has PyMySQL.
pub fn python() -> Command {
    let python = std::env::var_os("MYCAT_PYTHON").map_or(tools_dir().join("venv/bin/python"), Into::into);
    assert!(python.is_file(), "{} is missing: set MYCAT_PYTHON, or {INSTALL}", python.display());
    Command::new(python)
}

/// How a program ended.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Standard output, of a program that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Standard error, of a program that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(matches!(self.code, Some(1..100)), "{self:#?}");
        self.stderr
    }
}

/// Runs a program to its end, with `input` as its standard input.
pub fn outcome(command: &mut Command, input: impl AsRef<[u8]>) -> Outcome {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_ref()).unwrap();
    stdin.rewind().unwrap();
    let output = command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).output();
    let output = output.unwrap_or_else(|error| panic!("running {command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}
