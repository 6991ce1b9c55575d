//! The command line: arguments, progress and exit codes.

mod backtest;
mod connection;
mod file_flags;
mod forecast;
mod input;
mod inspect;
mod method;
mod output;
mod plot;
mod pretrain;
mod progress;
mod replay;
mod serve;
mod settings;
mod training;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::output::Output;

/// Forecasts the loads of virtual machines, so that capacity is there before it is needed.
#[derive(Parser)]
#[command(version, after_help = "Try it on a generated fleet: vmforecast forecast --example --plot -")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Threads to compute on; the results are the same for any number [default: the CPU limit]
    #[arg(long, global = true, value_name = "COUNT", display_order = 100)]
    threads: Option<NonZeroUsize>,
}

#[derive(Subcommand)]
enum Command {
    /// Train, then forecast from the end of the data
    Forecast(forecast::Forecast),
    /// Train, and save the model for `forecast --model`
    Train(forecast::Train),
    /// Train on the start of the data, and score forecasts on the rest
    Backtest(backtest::Backtest),
    /// Show what was read, its gaps, and how the loads depend on each other
    Inspect(inspect::Inspect),
    /// Run the Kubernetes operator
    Operator(Box<serve::Operator>),
    /// Print the CustomResourceDefinition
    Crd,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Make the Fleet method's built-in weights again
    Pretrain(pretrain::Pretrain),
    /// Train for the operator, inside a Job that it started
    #[command(hide = true)]
    Job(serve::Job),
}

pub fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            tell(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Result<()> {
    // The operator leaves a core to its endpoints.
    let spared = usize::from(matches!(arguments.command, Command::Operator(_)));
    let cores = std::thread::available_parallelism().map_or(1, |cores| (cores.get() - spared).max(1));
    rayon::ThreadPoolBuilder::new().num_threads(arguments.threads.map_or(cores, NonZeroUsize::get)).build_global()?;
    match arguments.command {
        Command::Forecast(command) => command.run(),
        Command::Train(command) => command.run(),
        Command::Backtest(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::Operator(command) => command.run(),
        Command::Job(command) => command.run(),
        Command::Pretrain(command) => command.run(),
        Command::Crd => print(serde_yaml::to_string(&crate::api::crd())?.trim_end()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "vmforecast", &mut script);
            print(String::from_utf8(script)?)
        }
    }
}

/// Writes a result to standard output.
fn print(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{text}")?)
}

/// Writes a line to standard error. Nothing is lost if nobody reads it.
fn tell(text: impl std::fmt::Display) {
    writeln!(io::stderr().lock(), "{text}").ok();
}

/// For flags such as `--column cpu=Busy`.
fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().into())).ok_or("write it as NAME=VALUE")
}
