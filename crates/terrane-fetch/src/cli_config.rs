//! The CLI configuration file, as far as it says where providers come from.

use std::path::{Path, PathBuf};

use terrane_model::{Diagnostic, Diagnostics, ProviderSource, Span};

use crate::Environment;
use crate::hcl1::{self, Item};

/// One way to get providers, and the providers that it is for.
pub(crate) struct Method {
    pub(crate) location: Location,
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
}

pub(crate) enum Location {
    /// A `filesystem_mirror`.
    Directory(PathBuf),
    /// A method that needs the network, by its name in the file.
    Unsupported(String),
}

/// Host, namespace and name, each of which may be `*`.
struct Pattern([String; 3]);

pub(crate) struct CliConfig {
    methods: Vec<Method>,
    dev_overrides: Vec<(ProviderSource, Span)>,
    pub(crate) warnings: Diagnostics,
}

impl CliConfig {
    /// Relative mirror paths start at `root`.
    pub(crate) fn load(environment: &Environment, root: &Path) -> Result<Self, Diagnostics> {
        let mut config = Self { methods: Vec::new(), dev_overrides: Vec::new(), warnings: Diagnostics::new() };
        let mut items = Vec::new();
        let chosen = environment.path("TF_CLI_CONFIG_FILE").or_else(|| environment.path("TERRAFORM_CONFIG"));
        for path in chosen.clone().map_or_else(|| usual_files(environment), |path| vec![path]) {
            match hcl1::read(&path, &path.display().to_string())? {
                Some(found) => items.extend(found),
                None if chosen.is_some() => config.warnings.push(Diagnostic::warning(
                    "Unable to open CLI configuration file",
                    format!("TF_CLI_CONFIG_FILE names {}, which does not exist.", path.display()),
                )),
                None => {}
            }
        }
        match items.iter().filter(|item| item.name == "provider_installation").collect::<Vec<_>>()[..] {
            [] => config.methods = implied_methods(environment),
            [block] => block.bodies()?.into_iter().flatten().try_for_each(|method| config.add(method, root))?,
            [_, second, ..] => return Err(invalid(second, "There can be only one provider_installation block.").into()),
        }
        Ok(config)
    }

    fn add(&mut self, method: &Item, root: &Path) -> Result<(), Diagnostic> {
        for body in method.bodies()? {
            let argument = |name: &str| body.iter().find(|item| item.name == name);
            let patterns = |name| argument(name).map_or(Ok(Vec::new()), Pattern::list);
            let location = match method.name.as_str() {
                "filesystem_mirror" => {
                    let path = argument("path").ok_or_else(|| invalid(method, "A filesystem_mirror needs a path."))?;
                    Location::Directory(root.join(path.text()?))
                }
                name @ ("direct" | "network_mirror" | "oci_mirror") => Location::Unsupported(name.into()),
                "dev_overrides" => {
                    for item in body {
                        let source = item.name.parse().map_err(|error| invalid(item, &format!("{error}.")))?;
                        self.dev_overrides.push((source, item.span.clone()));
                    }
                    continue;
                }
                other => return Err(invalid(method, &format!("There is no installation method named {other:?}."))),
            };
            self.methods.push(Method { location, include: patterns("include")?, exclude: patterns("exclude")? });
        }
        Ok(())
    }

    /// The methods that apply to `source`, in order.
    pub(crate) fn methods(&self, source: &ProviderSource) -> impl Iterator<Item = &Method> {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(source));
        self.methods.iter().filter(move |m| (m.include.is_empty() || any(&m.include)) && !any(&m.exclude))
    }

    /// Running the released provider where the user asked for a local build would be a silent surprise.
    pub(crate) fn refuse_override(&self, source: &ProviderSource) -> Result<(), Diagnostic> {
        self.dev_overrides.iter().find(|(overridden, _)| overridden == source).map_or(Ok(()), |(_, span)| {
            let detail = format!(
                "terrane does not support dev_overrides, which is set for {}. Remove the entry, or offer the build \
                 through a filesystem_mirror.",
                source.short()
            );
            Err(Diagnostic::error("Unsupported provider installation method", detail).at(span))
        })
    }
}

fn invalid(item: &Item, detail: &str) -> Diagnostic {
    Diagnostic::error("Invalid provider_installation block", detail).at(&item.span)
}

/// The user's own file, then those in the configuration directory.
fn usual_files(environment: &Environment) -> Vec<PathBuf> {
    let xdg = environment.path("XDG_CONFIG_HOME").map(|config| config.join("opentofu"));
    let existing = |paths: &[Option<PathBuf>]| paths.iter().flatten().find(|path| path.exists()).cloned();
    let in_xdg = xdg.as_ref().map(|directory| directory.join("tofurc"));
    let main = existing(&[environment.at_home(".tofurc"), environment.at_home(".terraformrc"), in_xdg]);

    let directory = existing(&[environment.at_home(".terraform.d"), xdg]).and_then(|found| found.read_dir().ok());
    let mut more: Vec<_> = directory.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    more.retain(|path| [".tfrc", ".tfrc.json"].iter().any(|ending| path.to_string_lossy().ends_with(ending)));
    more.sort();
    main.into_iter().chain(more).collect()
}

/// Without a `provider_installation` block, the customary directories come before the registries.
fn implied_methods(environment: &Environment) -> Vec<Method> {
    let data_home = environment.path("XDG_DATA_HOME");
    let system = environment.get("XDG_DATA_DIRS").unwrap_or("/usr/local/share:/usr/share".as_ref());
    let shared = data_home.clone().or_else(|| environment.at_home(".local/share"));
    let shared = shared.into_iter().chain(std::env::split_paths(system)).map(|data| data.join("terraform"));
    let own = [
        Some(environment.directory().join("terraform.d")),
        environment.at_home(".terraform.d"),
        data_home.map(|data| data.join("opentofu")),
    ];
    let directories = own.into_iter().flatten().chain(shared).map(|directory| directory.join("plugins"));
    let locations = directories.filter(|directory| directory.is_dir()).map(Location::Directory);
    let locations = locations.chain([Location::Unsupported("direct".into())]);
    locations.map(|location| Method { location, include: Vec::new(), exclude: Vec::new() }).collect()
}

impl Pattern {
    fn list(item: &Item) -> Result<Vec<Self>, Diagnostic> {
        let pattern = |text: &str| match text.to_lowercase().split('/').collect::<Vec<_>>()[..] {
            [namespace, name] => Ok(Self([ProviderSource::DEFAULT_HOST, namespace, name].map(String::from))),
            [host, namespace, name] => Ok(Self([host, namespace, name].map(String::from))),
            _ => Err(invalid(item, &format!("{text:?} is not a pattern of the form [host/]namespace/name."))),
        };
        item.texts()?.into_iter().map(pattern).collect()
    }

    fn matches(&self, source: &ProviderSource) -> bool {
        let parts = [&source.host, &source.namespace, &source.name];
        self.0.iter().zip(parts).all(|(wanted, part)| wanted == "*" || **wanted == **part)
    }
}
