//! Clients of the lab's API server.

use anyhow::{Result, ensure};
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use shoal_lab::{Lab, is_inside};

/// A new administrator's client, tied to the current tokio runtime. Its calls have no deadline of their own.
pub async fn admin_client(lab: &Lab) -> Result<Client> {
    Ok(Client::try_from(admin_config(lab).await?)?)
}

/// A client that has this bearer token and nothing else.
pub async fn token_client(lab: &Lab, token: &str) -> Result<Client> {
    let mut config = admin_config(lab).await?;
    config.auth_info = AuthInfo::default();
    config.auth_info.token = Some(token.trim().into());
    Ok(Client::try_from(config)?)
}

async fn admin_config(lab: &Lab) -> Result<Config> {
    ensure!(is_inside(), "start this program with `cargo lab run -- PROGRAM`");
    let kubeconfig = Kubeconfig::read_from(lab.kubeconfig())?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // No proxy of the machine's can be reached from the lab's network.
    config.proxy_url = None;
    Ok(config)
}
