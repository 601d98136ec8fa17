//! Reads each option from the command line, else `GASWISE_<OPTION>`, else the config file.

mod file;
mod node;
mod solc;

use clap::{Arg, ArgAction, Command, Parser, builder::BoolishValueParser, error::ErrorKind};
pub use file::ConfigFile;
pub use node::NodeOptions;
pub use solc::SolcOptions;

/// An audit's process gets its settings from its parent, and a shell's start-up must not fail.
const WITHOUT_FILE: [&str; 2] = ["audit-job", "completions"];

pub fn parse<T: Parser>() -> anyhow::Result<T> {
    let command = with_environment(T::command());
    let glance = command.clone().ignore_errors(true).try_get_matches().unwrap_or_default();
    let name = glance.subcommand_name().filter(|name| !WITHOUT_FILE.contains(name));
    let chosen = glance.try_get_one::<String>("config").ok().flatten();
    let file = name.map(|_| ConfigFile::read(chosen.map(String::as_str))).transpose()?.flatten();
    let Some(file) = file else {
        return Ok(T::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit()));
    };
    let matches = file.apply(command)?.try_get_matches().unwrap_or_else(|error| {
        if matches!(error.kind(), ErrorKind::InvalidValue | ErrorKind::ValueValidation) {
            let _ = error.print();
            eprintln!("Options also come from GASWISE_ variables and {}.", file.path.display());
            std::process::exit(error.exit_code());
        }
        error.exit()
    });
    Ok(T::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()))
}

fn with_environment(command: Command) -> Command {
    command.mut_args(from_environment).mut_subcommands(with_environment)
}

fn variable(option: &str) -> String {
    format!("GASWISE_{}", option.replace('-', "_").to_uppercase())
}

fn from_environment(arg: Arg) -> Arg {
    let Some(variable) = arg.get_long().map(variable) else { return arg };
    // Values stay out of `--help`, since some are keys.
    let arg = arg.env(variable).hide_env_values(true);
    match arg.get_action() {
        ArgAction::SetTrue => arg.value_parser(BoolishValueParser::new()),
        _ => arg,
    }
}
