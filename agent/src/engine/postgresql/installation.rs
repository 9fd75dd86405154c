//! Where PostgreSQL's programs and data are in this pod.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use shoal_api::{Build, Version, names};

use super::config::{self, Sizing};
use crate::{Settings, volume};

const PRELOAD: &str = "--shared-preload-libraries=";

#[derive(Clone)]
pub(super) struct Installation {
    /// The folder of the engine's programs, or empty to use the PATH.
    pub(super) programs: PathBuf,
    pub(super) major: u32,
    pub(super) data: PathBuf,
    pub(super) sizing: Sizing,
    /// The server's options that say what it loads.
    pub(super) loading: Vec<String>,
}

impl Installation {
    pub(super) fn of(settings: &Settings) -> Result<Self> {
        let major = settings.engine_version.numbers().next().context("--engine-version has no number")?;
        Ok(Self {
            programs: programs_of(&settings.engine_version),
            major,
            data: Path::new(names::VOLUME_DIR).join("pgdata"),
            sizing: Sizing { memory: settings.memory.0, millicores: settings.cpu.0, volume: volume::size()? },
            loading: vec![preload(&settings.preload)],
        })
    }

    /// The version that an upgrade starts from, with the same data directory. Not every build finds its own libraries once
    /// it has been moved.
    pub(super) fn earlier(&self, build: &Build) -> Result<Self> {
        let lent =
            |name: &str| Path::new(names::EARLIER_DIR).join(name).canonicalize().context("finding the earlier version");
        Ok(Self {
            programs: lent("programs")?,
            major: build.version.numbers().next().context("the earlier version has no number")?,
            loading: vec![preload(&build.preload), format!("--dynamic-library-path={}", lent("libraries")?.display())],
            ..self.clone()
        })
    }

    /// The same with a further library to preload.
    pub(super) fn preloading(&self, library: &Path) -> Self {
        let extend = |option: &String| match option.strip_prefix(PRELOAD) {
            Some("") => format!("{option}{}", library.display()),
            Some(_) => format!("{option},{}", library.display()),
            None => option.clone(),
        };
        Self { loading: self.loading.iter().map(extend).collect(), ..self.clone() }
    }

    /// A program of the engine's, out of reach of the `PG*` variables that the image sets.
    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
            command.env_remove(name);
        }
        command.env("LC_ALL", "C.UTF-8").current_dir(names::RUN_DIR);
        command
    }

    /// Prints the data directory's control file.
    pub(super) fn control(&self) -> Command {
        let mut command = self.command("pg_controldata");
        command.arg(&self.data);
        command
    }

    /// The postmaster, on the configuration that was last written.
    pub(super) fn server(&self) -> Command {
        let mut command = self.command("postgres");
        command.arg("-D").arg(&self.data).arg(format!("--config-file={}", config::main_file().display()));
        command.args(&self.loading);
        command
    }
}

fn preload(libraries: &[String]) -> String {
    format!("{PRELOAD}{}", libraries.join(","))
}

/// Where this image has a version's programs; empty if on the PATH.
pub(super) fn programs_of(version: &Version) -> PathBuf {
    let debian = version.numbers().next().map(|major| PathBuf::from(format!("/usr/lib/postgresql/{major}/bin")));
    debian.filter(|folder| folder.is_dir()).unwrap_or_default()
}
