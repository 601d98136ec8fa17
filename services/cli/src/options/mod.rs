//! Reads each option from the command line, else `GASWISE_<OPTION>`, else the config file.

mod file;

use clap::{Arg, ArgAction, Command, Parser, builder::BoolishValueParser, error::ErrorKind};
pub use file::ConfigFile;

/// The engine reads these from the environment, in this process and in each audit's.
const COMPILER_OPTIONS: [&str; 4] = ["solc-source", "solc-url", "solc-dir", "cache-dir"];
/// An audit's process gets its settings from its parent, and a shell's start-up must not fail.
const WITHOUT_FILE: [&str; 2] = ["audit-job", "completions"];

/// Call it before any thread starts, since it may add to the environment.
pub fn parse<T: Parser>() -> anyhow::Result<T> {
    let command = with_environment(T::command());
    let glance = command.clone().ignore_errors(true).try_get_matches().unwrap_or_default();
    let name = glance.subcommand_name().filter(|name| !WITHOUT_FILE.contains(name));
    let chosen = glance.try_get_one::<String>("config").ok().flatten();
    let file = name.map(|_| ConfigFile::read(chosen.map(String::as_str))).transpose()?.flatten();
    let (Some(name), Some(file)) = (name, file) else {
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
    for option in COMPILER_OPTIONS {
        if let Some([value]) = file.values(name, option)
            && std::env::var_os(variable(option)).is_none()
        {
            #[allow(unsafe_code, reason = "the process has one thread so far")]
            unsafe {
                std::env::set_var(variable(option), value)
            };
        }
    }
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
