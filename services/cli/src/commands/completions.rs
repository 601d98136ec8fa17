//! `gaswise completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, Exit, auditing::print};

#[derive(clap::Args)]
#[command(after_help = "\
bash:  gaswise completions bash > ~/.local/share/bash-completion/completions/gaswise
zsh:   gaswise completions zsh > ~/.zfunc/_gaswise    (with ~/.zfunc in fpath)
fish:  gaswise completions fish > ~/.config/fish/completions/gaswise.fish")]
pub struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        // The generator would offer hidden commands too.
        let all = Cli::command();
        let mut shown = clap::Command::new("gaswise")
            .version(env!("CARGO_PKG_VERSION"))
            .args(all.get_arguments().cloned())
            .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned());
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut shown, "gaswise", &mut script);
        print(&String::from_utf8(script)?)?;
        Ok(Exit::Success)
    }
}
