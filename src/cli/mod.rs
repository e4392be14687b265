//! The command line: a file per command, each with a `run` function.

mod check;
mod completions;
mod console;
mod copy;
mod demo;
mod init;
mod moving;
mod reload;
mod reshard;
mod restart;
mod route;
mod split;
mod start;
mod status;
mod stop;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "mycat-rs", version, about)]
struct Cli {
    /// The configuration folder [default: $MYCAT_HOME/conf, else ./conf]
    #[arg(long, global = true, value_name = "DIR")]
    conf: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the server in the background
    Start,
    /// Stop the server, letting running work finish
    Stop,
    /// Stop the server and start it again, unless the configuration has a fault
    Restart,
    /// Apply the edited configuration to the running server, or say why not
    Reload,
    /// Say whether the server is running (exit status 3 if not)
    Status,
    /// Validate the configuration, and name every fault with its file, line and fix
    Check(check::Args),
    /// Print the dataNode and physical table of each key, without a backend
    Route(route::Args),
    /// List the rows that are not where the rules say (exit status 1 if any)
    Verify(verify::Args),
    /// Move rows from the layout in force to the one in the files, and put that in force
    Reshard(reshard::Args),
    /// Cut a table into ranges: one SQL predicate per line
    Split(split::Args),
    /// Run a DataX job file
    Copy(copy::Args),
    /// Run the server in the foreground
    Console(console::Args),
    /// Run the server over a throw-away database with sample rows
    Demo(demo::Args),
    /// Write a commented starter configuration with a generated password
    Init(init::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

/// Runs the command named by the process's arguments.
pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("mycat-rs: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let conf = cli.conf.unwrap_or_else(default_conf);
    match cli.command {
        Command::Start => start::run(&conf),
        Command::Stop => stop::run(&conf),
        Command::Restart => restart::run(&conf),
        Command::Reload => reload::run(&conf),
        Command::Status => status::run(&conf),
        Command::Check(args) => check::run(&conf, args),
        Command::Route(args) => route::run(&conf, args),
        Command::Verify(args) => verify::run(&conf, args),
        Command::Reshard(args) => reshard::run(&conf, args),
        Command::Split(args) => split::run(args),
        Command::Copy(args) => copy::run(args),
        Command::Console(args) => console::run(&conf, args),
        Command::Demo(args) => demo::run(args),
        Command::Init(args) => init::run(args),
        Command::Completions(args) => completions::run(args),
    }
}

fn default_conf() -> PathBuf {
    PathBuf::from(std::env::var_os("MYCAT_HOME").unwrap_or_default()).join("conf")
}
