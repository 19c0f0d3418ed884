//! The meaning of each section of a moses.ini. What would change a translation and is not built is refused.

use std::mem::discriminant;
use std::path::{Path, PathBuf};

use super::feature::split_arguments;
use super::ini::{Ini, Section};
use super::{Config, FOLDER_VERSION, Feature, Kind, Origin, TableSettings};
use crate::error::{Error, Result};
use crate::scfg::{InputFormat, Patterns};

/// Reads the file `path`, whose own paths are relative to `folder`, or else to the working directory.
pub fn config<'a>(mut ini: Ini, path: &'a Path, mut folder: Option<&'a Path>) -> Result<Config> {
    if let Some(section) = ini.take("format-version") {
        if section.single::<u32>()? != FOLDER_VERSION {
            return Err(
                section.error(None, format!("this build reads version {FOLDER_VERSION}; upgrade syngraft"))
            );
        }
        folder = path.parent();
    }
    let folder = match ini.take("folder") {
        Some(section) => Some(path.with_file_name("").join(section.single::<PathBuf>()?)),
        None => folder.map(Path::to_owned),
    };
    let base = folder.as_deref().unwrap_or(Path::new(""));
    // Before the features, so that a phrase-based model is refused as such.
    if let Some(section) = ini.take("search-algorithm") {
        only(&section, "3", "only chart decoding, 3, is supported; train a hierarchical model")?;
    }
    let declared = ini.take("feature").ok_or_else(|| {
        let problem =
            "there is no [feature] section; update an old file with Moses's convert-moses-ini-to-v2.perl";
        Error::Syntax { path: path.into(), line: 1, problem: problem.into() }
    })?;
    let mut features = features(&declared, ini.take("feature-overwrite"), base)?;
    set_spans(&mut features, ini.take("mapping"), ini.take("max-chart-span"))?;
    features.sort_by_key(|feature| !matches!(feature.kind, Kind::LanguageModel(_)));

    let mut config = Config::untuned(features);
    if config.tables().next().is_none() {
        return Err(declared.error(None, "there is no rule table"));
    }
    read_weights(&mut config, &declared, [ini.take("weight"), ini.take("weight-overwrite")])?;
    ini.sections.iter().try_for_each(|section| setting(&mut config, section, base))?;
    config.origin = Origin { path: path.into(), folder, unweighted: ini.unweighted };
    Ok(config)
}

fn only(section: &Section, value: &str, problem: &str) -> Result<()> {
    if section.texts() == [value] { Ok(()) } else { Err(section.error(section.values.first(), problem)) }
}

fn features(declared: &Section, overwrites: Option<Section>, base: &Path) -> Result<Vec<Feature>> {
    let (mut features, mut unnamed) = (Vec::<Feature>::new(), Vec::new());
    for line in &declared.values {
        let mut read = || {
            let (type_name, arguments) = split_arguments(&line.text)?;
            let mut feature =
                Feature::of_type(&type_name, unnamed.iter().filter(|&name| *name == type_name).count())?;
            unnamed.extend(arguments.iter().all(|(key, _)| key != "name").then_some(type_name));
            arguments.iter().try_for_each(|(key, value)| feature.set(key, value))?;
            feature.check()?;
            if features.iter().any(|other| other.name.eq_ignore_ascii_case(&feature.name)) {
                return Err(format!("two features are named {}", feature.name));
            }
            let repeated =
                features.iter().any(|other| discriminant(&other.kind) == discriminant(&feature.kind));
            match feature.kind {
                Kind::LanguageModel(_) if repeated => {
                    Err("a second language model is not supported; interpolate them into one ARPA file"
                        .into())
                }
                Kind::UnknownWords | Kind::Words | Kind::Rules if repeated => {
                    Err(format!("{} is listed twice; remove one", feature.kind.type_name()))
                }
                _ => Ok(feature),
            }
        };
        features.push(read().map_err(|problem| declared.error(Some(line), problem))?);
    }
    for (section, line) in
        overwrites.iter().flat_map(|section| section.values.iter().map(move |line| (section, line)))
    {
        let mut overwrite = || {
            let (name, arguments) = split_arguments(&line.text)?;
            let feature = features.iter_mut().find(|feature| feature.name.eq_ignore_ascii_case(&name));
            let feature = feature.ok_or(format!("there is no feature named {name}"))?;
            arguments.iter().try_for_each(|(key, value)| feature.set(key, value))?;
            feature.check()
        };
        overwrite().map_err(|problem| section.error(Some(line), problem))?;
    }
    features.iter_mut().filter_map(Feature::path_mut).for_each(|path| *path = base.join(&*path));
    Ok(features)
}

/// `[max-chart-span]` has a line for each decoding path, and `[mapping]` names each path's table.
fn set_spans(features: &mut [Feature], mapping: Option<Section>, spans: Option<Section>) -> Result<()> {
    let mut tables: Vec<&mut TableSettings> = features
        .iter_mut()
        .filter_map(|feature| if let Kind::Table(table) = &mut feature.kind { Some(table) } else { None })
        .collect();
    let mut order: Vec<usize> = (0..tables.len()).collect();
    if let Some(section) = mapping {
        let step = |(path, line): (usize, &String)| match line.split_ascii_whitespace().collect::<Vec<_>>()[..]
        {
            [first, "t", table] if first == path.to_string() => table.parse().ok(),
            ["t", table] if path == 0 => table.parse().ok(),
            _ => None,
        };
        let steps: Option<Vec<usize>> = section.texts().iter().enumerate().map(step).collect();
        let steps = steps
            .filter(|steps| steps.len() == order.len() && order.iter().all(|table| steps.contains(table)));
        let problem = "only one translation step for each table is supported, as in `0 T 0` and `1 T 1`";
        order = steps.ok_or_else(|| section.error(None, problem))?;
    }
    if let Some(section) = spans {
        for (&table, value) in order.iter().zip(&section.values) {
            tables[table].max_span = section.parse(value)?;
        }
    }
    Ok(())
}

fn read_weights(config: &mut Config, declared: &Section, sections: [Option<Section>; 2]) -> Result<()> {
    let needed: Vec<bool> = config.tuneable_values().collect();
    let weights = &mut config.options.weights;
    // No file can give a NaN, so it marks what none gave.
    weights
        .values
        .iter_mut()
        .zip(needed)
        .for_each(|(weight, needed)| *weight = if needed { f32::NAN } else { 1.0 });
    for section in sections.iter().flatten() {
        for line in &section.values {
            weights.parse(&line.text).map_err(|problem| section.error(Some(line), problem))?;
        }
    }
    match weights.iter().find(|(_, values)| values[0].is_nan()) {
        Some((name, _)) => Err(declared.error(None, format!("{name} has no line under [weight]"))),
        None => Ok(()),
    }
}

fn setting(config: &mut Config, section: &Section, base: &Path) -> Result<()> {
    let options = &mut config.options;
    match section.name.as_str() {
        "cube-pruning-pop-limit" => options.pruning.pop_limit = section.single()?,
        "stack" => options.pruning.stack = section.single()?,
        "rule-limit" => options.pruning.rule_limit = section.single()?,
        "beam-threshold" => options.pruning.beam_threshold = section.single()?,
        "margin" => options.pruning.margin = Some(section.single()?),
        "exhaustive" => options.pruning.exhaustive = section.switch()?,
        "drop-unknown" => options.drop_unknown = section.switch()?,
        "threads" if section.texts() == ["all"] => options.threads = 0,
        "threads" => options.threads = section.single()?,
        "inputtype" if section.texts() == ["0"] => options.input_format = InputFormat::Text,
        "inputtype" => {
            only(section, "3", "only text, 0, and trees, 3, are supported; give each lattice's best path")?;
            options.input_format = InputFormat::Xml;
        }
        "input-format" => options.input_format = section.single()?,
        "labels" => options.labelling.labels = section.single()?,
        "patterns" => {
            options.labelling.patterns = Some(Patterns::open(base.join(section.single::<PathBuf>()?))?)
        }
        "input-file" => config.input_file = Some(section.single()?),
        "n-best-list" => {
            let ([file, size] | [file, size, _]) = &section.values[..] else {
                return Err(section.error(None, "expected a file, a number and perhaps `distinct`"));
            };
            options.distinct = match section.texts().get(2).map(String::as_str) {
                None => false,
                Some("distinct") => true,
                Some(_) => return Err(section.error(section.values.last(), "expected `distinct`")),
            };
            (config.n_best_file, options.n_best) = (Some(section.parse(file)?), section.parse(size)?);
        }
        "input-factors" | "output-factors" => {
            only(section, "0", "factors are not supported; train on factor 0 alone")?;
        }
        "non-terminals" => only(section, "x", "the default non-terminal must be X; rename it in the tables")?,
        // A chart has no distortion, distinct lists need no factor here, and there is no log.
        "distortion-limit" | "n-best-factor" | "verbose" => {}
        _ => return Err(section.error(None, "this setting is not supported; remove it")),
    }
    Ok(())
}
