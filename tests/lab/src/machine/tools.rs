//! Checks the prerequisites and installs the lab's pinned tools.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use anyhow::{Result, ensure};

use super::command::{Run, outside};
use super::files;
use crate::images::layers::{DEBIAN_SUITE, bootstrap_debian};
use crate::{Engine, Lab, PostgresImage, progress};

const NEEDED_GIB: u64 = 6;

const DEBIAN_PACKAGES: &[&str] = &[
    "age",
    "binutils",
    "buildah",
    "busybox-static",
    "conntrack",
    "containerd",
    "debian-archive-keyring",
    "iproute2",
    "mmdebstrap",
    "nftables",
    "xfsprogs",
    "zstd",
];

const CONDA_PACKAGES: &[&str] =
    &["kubernetes-client=1.34.3", "coredns=1.8.4", "runc=1.4.1", "cni-plugins=1.3.0", "openssl=3"];

const UNPACK: &str = r#"cd "$0"
mkdir partial
apt-get update || true
apt-get install --yes --download-only --reinstall --no-install-recommends -o "Dir::Cache::archives=$0" "$@"
for package in ./*.deb; do dpkg-deb --extract "$package" root; done"#;

pub(crate) const HELM: &str = "kubernetes-helm=4.2.0";

/// A version of Kubernetes, such as 1.31 or 1.31.3.
#[derive(Clone, Debug, PartialEq)]
pub struct Kubernetes(String);

impl Default for Kubernetes {
    fn default() -> Self {
        Self("1.34.3".into())
    }
}

impl FromStr for Kubernetes {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        let version = typed.trim().trim_start_matches(['v', 'V']);
        let numbers: Result<Vec<u16>, _> = version.split('.').map(str::parse).collect();
        ensure!(matches!(numbers.as_deref(), Ok([1, _] | [1, _, _])), "give a version such as 1.31 or 1.31.3");
        Ok(Self(version.into()))
    }
}

impl fmt::Display for Kubernetes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Kubernetes {
    /// Whether kube-proxy's nftables mode has to be asked for.
    pub(crate) fn gates_nftables(&self) -> bool {
        self.0.split('.').nth(1).and_then(|minor| minor.parse().ok()).is_some_and(|minor: u16| minor < 31)
    }
}

pub fn require_root() -> Result<()> {
    ensure!(nix::unistd::geteuid().is_root(), "the lab creates namespaces and mounts, so run it as root");
    Ok(())
}

fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

impl Lab {
    /// The version that the cluster was made with.
    pub fn kubernetes(&self) -> Kubernetes {
        fs::read_to_string(self.kubernetes_record()).ok().and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    pub(crate) fn kubernetes_record(&self) -> PathBuf {
        self.state().join("kubernetes")
    }

    /// The PATH of the lab's daemons.
    pub(crate) fn daemon_path(&self) -> String {
        let kubernetes = self.home().join(format!("conda/kubernetes-{}", self.kubernetes()));
        format!("{}/bin:{}/bin:/usr/sbin:/usr/bin:/sbin:/bin", kubernetes.display(), self.tools().display())
    }

    pub(crate) async fn install_kubernetes(&self, version: &Kubernetes) -> Result<()> {
        let packages = ["server", "node"].map(|part| format!("kubernetes-{part}={version}"));
        self.conda_environment(&format!("kubernetes-{version}"), &[&packages[0], &packages[1]], None).await.map(drop)
    }

    /// The conda environment with Helm and the public authorities.
    pub async fn helm_environment(&self) -> Result<PathBuf> {
        self.conda_environment("helm", &[HELM, "ca-certificates"], None).await
    }

    /// A program from one of Debian's packages.
    pub async fn debian_program(&self, package: &str, program: &str) -> Result<PathBuf> {
        Ok(self.debian_packages(package, &[package]).await?.join("usr/bin").join(program))
    }

    /// A folder with Debian's `packages`, and whatever they need that the machine lacks. They are only unpacked, as
    /// installing them would start services or displace others.
    pub async fn debian_packages(&self, name: &str, packages: &[&str]) -> Result<PathBuf> {
        let _unpacking = self.lock("debian").await?;
        let folder = self.home().join("debian").join(name);
        if !folder.exists() {
            let draft = tempfile::tempdir_in(self.home())?;
            outside("sh").args(["-ec", UNPACK]).arg(draft.path()).args(packages).run().await?;
            fs::create_dir_all(self.home().join("debian"))?;
            fs::rename(draft.path().join("root"), &folder)?;
        }
        Ok(folder)
    }

    pub(crate) fn etcd(&self) -> PathBuf {
        self.home().join(DEBIAN_SUITE).join("etcd")
    }

    /// conda-forge's is older than 3.5.13, from which an API server answers lists from its cache, as in real clusters.
    async fn install_etcd(&self) -> Result<()> {
        if !self.etcd().exists() {
            let draft = tempfile::tempdir_in(self.home())?;
            bootstrap_debian(draft.path(), "extract", "etcd-server").await?;
            fs::create_dir_all(self.home().join(DEBIAN_SUITE))?;
            fs::rename(draft.path().join("usr/bin/etcd"), self.etcd())?;
        }
        Ok(())
    }

    /// The conda environment with Kubernetes' companions.
    pub(crate) fn tools(&self) -> PathBuf {
        self.home().join("conda/tools")
    }

    /// The programs that commands inside the lab find on their PATH.
    pub(crate) fn clients(&self) -> PathBuf {
        self.home().join("bin")
    }

    /// Fails, in one sentence, if the lab cannot run here.
    pub fn check_machine(&self) -> Result<()> {
        require_root()?;
        ensure!(is_installed("apt-get"), "the lab installs its tools with apt, so it needs Debian or a relative of it");
        ensure!(is_installed("micromamba"), "the lab installs its tools with micromamba, so put that on the PATH");
        for hidden in ["/run", "/var/lib", "/var/log"] {
            ensure!(
                !self.home().starts_with(hidden),
                "each node has a {hidden} of its own, so point SHOAL_LAB_HOME elsewhere"
            );
        }
        fs::create_dir_all(self.home())?;
        self.require_disk()
    }

    /// Installs the lab's packages and clients, unless they are there.
    pub async fn install_tools(&self) -> Result<()> {
        install_debian_packages().await?;
        self.install_etcd().await?;
        self.conda_environment("tools", CONDA_PACKAGES, None).await?;
        let postgres = self.postgres_environment(PostgresImage::DEFAULT_VERSION).await?;

        fs::create_dir_all(self.clients())?;
        let kubernetes = [(self.tools(), "kubectl"), (self.helm_environment().await?, "helm")];
        let postgres = ["psql", "pgbench", "pg_dump", "pg_restore", "pg_isready"].map(|name| (postgres.clone(), name));
        let key_value = [
            (self.engine_environment(Engine::Valkey.image()).await?, "valkey-cli"),
            (self.engine_environment(Engine::Redis.image()).await?, "redis-cli"),
        ];
        for (environment, name) in kubernetes.into_iter().chain(postgres).chain(key_value) {
            files::link(&environment.join("bin").join(name), &self.clients().join(name))?;
        }
        Ok(())
    }

    /// Installs conda-forge `packages` into a cached environment and returns its folder.
    /// `prefix_in_image` is where an image will hold it, for the paths compiled into its programs.
    pub async fn conda_environment(
        &self,
        name: &str,
        packages: &[&str],
        prefix_in_image: Option<&str>,
    ) -> Result<PathBuf> {
        let _installing = self.lock("conda").await?;
        let folder = self.home().join("conda").join(name);
        let (receipt, order) = (folder.join("conda-meta/shoal-lab"), format!("{packages:?} {prefix_in_image:?}"));
        if !files::holds(&receipt, &order) {
            progress(format_args!("Installing {}", packages.join(" ")));
            files::remove(&folder)?;
            outside("micromamba")
                .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
                .arg(&folder)
                .args(prefix_in_image.iter().flat_map(|prefix| ["--relocate-prefix", prefix]))
                .args(packages)
                .run()
                .await?;
            files::write(&receipt, order)?;
        }
        Ok(folder)
    }

    fn require_disk(&self) -> Result<()> {
        let home: &Path = self.home();
        let disk = nix::sys::statvfs::statvfs(home)?;
        let free = (disk.blocks_available() * disk.fragment_size()) >> 30;
        ensure!(
            free >= NEEDED_GIB,
            "the lab needs {NEEDED_GIB} GiB in {} and finds {free}, so free some or point SHOAL_LAB_HOME elsewhere",
            home.display()
        );
        Ok(())
    }
}

async fn install_debian_packages() -> Result<()> {
    let query = ["--show", "--showformat=${Package} ${db:Status-Status}\n"];
    let known = outside("dpkg-query").args(query).args(DEBIAN_PACKAGES).capture("").await?.stdout;
    let installed: Vec<_> = known.lines().filter_map(|line| line.strip_suffix(" installed")).collect();
    let missing: Vec<_> = DEBIAN_PACKAGES
        .iter()
        .copied()
        .filter(|package| !installed.contains(package))
        // Installing Debian's containerd would remove Docker's, which serves as well.
        .filter(|package| *package != "containerd" || !is_installed("ctr"))
        .collect();
    if !missing.is_empty() {
        progress(format_args!("Installing {}", missing.join(" ")));
        // An unrelated source that is out of reach fails the update; the install says if anything we need is missing.
        outside("apt-get").arg("update").capture("").await?;
        outside("apt-get")
            .args(["install", "--yes", "--no-install-recommends", "--no-remove"])
            .args(missing)
            .env("DEBIAN_FRONTEND", "noninteractive")
            .run()
            .await?;
    }
    Ok(())
}
