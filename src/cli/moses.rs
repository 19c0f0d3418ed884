//! Naming a translation model, and overriding its settings in Moses's spelling.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use syngraft::Result;
use syngraft::scfg::Config;

use super::source::SourceArgs;

/// The commands that take Moses's options.
const COMMANDS: [&str; 3] = ["translate", "tune", "compile"];

/// Each is a section of a moses.ini: its name, Moses's short name, its value, and what it does.
const SETTINGS: [(&str, Option<&str>, Option<&str>, &str); 12] = [
    ("threads", Some("th"), Some("N|all"), "CPU threads [default: every core]"),
    ("cube-pruning-pop-limit", Some("cbp"), Some("N"), "Hypotheses tried for each span and label"),
    ("margin", None, Some("NATS"), "How far behind a rule may look and still be tried; inf tries all"),
    ("stack", Some("s"), Some("N"), "Hypotheses kept for each span and label"),
    (
        "beam-threshold",
        Some("b"),
        Some("SHARE"),
        "Drop what is less likely than this share of the best; 0 keeps all",
    ),
    ("rule-limit", None, Some("N"), "Matches of a source side tried for each span and label"),
    ("exhaustive", None, None, "Prune nothing; for short sentences"),
    ("max-chart-span", None, Some("N..."), "The most words under a rule, for each table"),
    ("drop-unknown", Some("du"), None, "Leave out unknown words that hold no digit"),
    ("weight-overwrite", None, Some("WEIGHTS"), "Other weights, as in \"LM0= 0.5 WordPenalty0= -1\""),
    (
        "feature-overwrite",
        None,
        Some("SETTINGS"),
        "Other settings, as in \"TranslationModel0 table-limit=50\"",
    ),
    ("inputtype", None, Some("0|3"), "Text, or trees in XML"),
];
/// The hidden option that carries any other section, as `name value`, so that it is accepted or refused as in a file.
const OTHER: &str = "section";

fn is_switch(option: &str) -> bool {
    SETTINGS
        .iter()
        .any(|&(name, short, value, _)| value.is_none() && (name == option || short == Some(option)))
}

/// Lets the parser read Moses's command lines, whose long options have one dash and whose lists have no end.
/// Other commands do not pay for building it here.
pub fn respell(parser: fn() -> Command, arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments = arguments.peekable();
    let mut respelt: Vec<OsString> = arguments.by_ref().take(2).collect();
    let Some(command) = respelt.get(1).filter(|command| COMMANDS.iter().any(|name| *command == name)) else {
        respelt.extend(arguments);
        return respelt;
    };
    let parser = parser();
    let options = parser.find_subcommand(command).into_iter().flat_map(Command::get_arguments);
    let known: Vec<&str> = options
        .flat_map(|option| option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default()))
        .collect();
    while let Some(argument) = arguments.next_if(|argument| argument != "--") {
        let is_long =
            |name: &&str| name.starts_with(|c: char| c.is_ascii_alphabetic()) && !["f", "h"].contains(name);
        let long = argument.to_str().and_then(|text| text.strip_prefix('-')).filter(is_long);
        let mut value_if = |fits: fn(&str) -> bool| {
            arguments.next_if(|next| next.to_str().is_some_and(fits)).and_then(|next| next.into_string().ok())
        };
        if let Some(name) =
            long.filter(|&name| name != "help" && !name.contains('=') && !known.contains(&name))
        {
            let value = value_if(|next| {
                next.parse::<f64>().is_ok() || !(next.starts_with('-') || Path::new(next).exists())
            });
            respelt.push(format!("--{OTHER}={name} {}", value.unwrap_or_default()).into());
            continue;
        }
        let argument = long.map_or_else(|| argument.clone(), |name| format!("--{name}").into());
        match argument.to_str() {
            Some(switch) if switch.strip_prefix("--").is_some_and(is_switch) => {
                let value = value_if(|next| {
                    ["0", "1", "true", "false", "yes", "no"].contains(&&*next.to_ascii_lowercase())
                });
                respelt.push(format!("{switch}={}", value.as_deref().unwrap_or("true")).into());
            }
            Some("--max-chart-span") => {
                respelt.push(argument.clone());
                respelt.extend(value_if(|_| true).map(OsString::from));
                while let Some(next) = value_if(|next| next.parse::<usize>().is_ok()) {
                    respelt.extend([argument.clone(), next.into()]);
                }
            }
            Some("--n-best-list") => {
                respelt.push(argument);
                respelt.extend(arguments.by_ref().take(2));
                respelt.extend(arguments.next_if(|next| next == "distinct").map(|_| "--distinct".into()));
            }
            _ => respelt.push(argument),
        }
    }
    respelt.extend(arguments);
    respelt
}

/// The sections that the command line gives.
#[derive(Default)]
pub struct Overrides(pub Vec<(String, Vec<String>)>);

impl Args for Overrides {
    fn augment_args(command: Command) -> Command {
        let other = Arg::new(OTHER).long(OTHER).hide(true).action(ArgAction::Append);
        command.arg(other).args(SETTINGS.map(|(name, short, value, help)| {
            let argument = Arg::new(name).long(name).alias(short).help(help);
            let argument = argument.help_heading("Settings, which may be spelt with one dash, as in Moses");
            match value {
                Some(value) => {
                    argument.value_name(value).action(ArgAction::Append).allow_negative_numbers(true)
                }
                None => argument.value_name("BOOL").num_args(0..=1).require_equals(true),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Overrides {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given =
            |name: &str| Some((name.to_owned(), matches.get_many::<String>(name)?.cloned().collect()));
        let others = matches.get_many::<String>(OTHER).into_iter().flatten().filter_map(|section| {
            let mut words = section.split_ascii_whitespace().map(str::to_owned);
            Some((words.next()?, words.collect()))
        });
        Ok(Self(SETTINGS.iter().filter_map(|(name, ..)| given(name)).chain(others).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

#[derive(Args)]
pub struct ModelArgs {
    /// A folder that `extract` or `compile` wrote, or a file from `tune --out`
    #[arg(long, value_name = "DIR", group = "model-source")]
    pub model: Option<PathBuf>,
    /// A Moses configuration, with text or gzipped tables and an ARPA file
    #[arg(short = 'f', long, value_name = "moses.ini", group = "model-source")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    pub overrides: Overrides,
}

impl ModelArgs {
    /// One of `--model` and `-f` must be given.
    pub fn group() -> clap::ArgGroup {
        clap::ArgGroup::new("model-source").required(true)
    }

    pub fn config(&self) -> Result<Config> {
        match (&self.model, &self.config) {
            (Some(folder), _) => self.labelled(Config::folder(folder, &self.overrides.0)?),
            (_, Some(file)) => self.labelled(Config::moses(file, &self.overrides.0)?),
            (None, None) => unreachable!("the parser asks for one"),
        }
    }

    pub fn labelled(&self, mut config: Config) -> Result<Config> {
        let options = &mut config.options;
        options.input_format = self.source.format().unwrap_or(options.input_format);
        self.source.relabel(&mut options.labelling)?;
        Ok(config)
    }
}
