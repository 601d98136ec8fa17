//! Makes every option readable from `GASWISE_<OPTION>` in the environment.

use clap::{Arg, ArgAction, Command, Parser, builder::BoolishValueParser};

pub fn parse<T: Parser>() -> T {
    let matches = with_environment(T::command()).get_matches();
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn with_environment(command: Command) -> Command {
    command.mut_args(from_environment).mut_subcommands(with_environment)
}

fn from_environment(arg: Arg) -> Arg {
    let Some(long) = arg.get_long() else { return arg };
    let variable = format!("GASWISE_{}", long.replace('-', "_").to_uppercase());
    // Values stay out of `--help`, since some are keys.
    let arg = arg.env(variable).hide_env_values(true);
    match arg.get_action() {
        ArgAction::SetTrue => arg.value_parser(BoolishValueParser::new()),
        _ => arg,
    }
}
