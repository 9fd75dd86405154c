//! The client of Valkey and Redis. Notes and rows are sorted sets.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::BoxFuture;
use redis::aio::MultiplexedConnection;
use redis::io::AsyncDNSResolver;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisFuture, RedisResult, TlsCertificates, cmd};

use super::{Dialer, NEWEST, PATIENCE, Session};
use crate::{Binding, Outcome, Route};

/// Below every patience, so that a missing replica does not look like a dead connection.
const WAIT_MILLISECONDS: u32 = 800;
/// Patience bounds a whole reply, and an hour's rows in one would outlast it.
const PAGE: usize = 5000;

impl Binding {
    /// Connects to Valkey or Redis through a Service, by the Secret's `uri`.
    pub async fn redis(&self, route: Route) -> Result<MultiplexedConnection> {
        Server::new(self, route, self.resolve(route).await?, PATIENCE)?.connect().await
    }

    /// Connects to one pod's address, and expects the read-write Service's name in its certificate.
    pub async fn redis_at(&self, address: IpAddr) -> Result<MultiplexedConnection> {
        Server::new(self, Route::ReadWrite, address, PATIENCE)?.connect().await
    }
}

/// Gives one address for any name, so that the name is still what the certificate must hold.
struct Resolved(IpAddr);

impl AsyncDNSResolver for Resolved {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _host: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        let found: Box<dyn Iterator<Item = SocketAddr> + Send> = Box::new(std::iter::once((self.0, port).into()));
        Box::pin(async move { Ok(found) })
    }
}

pub(super) struct Server {
    client: Client,
    config: AsyncConnectionConfig,
}

impl Server {
    pub fn new(binding: &Binding, route: Route, address: IpAddr, patience: Duration) -> Result<Self> {
        super::choose_cryptography();
        let uri = binding.uri.replacen(&binding.host, &binding.host(route), 1);
        let trust = TlsCertificates { client_tls: None, root_cert: Some(binding.authority.clone().into_bytes()) };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(patience))
            .set_response_timeout(Some(patience))
            .set_dns_resolver(Resolved(address));
        Ok(Self { client: Client::build_with_tls(uri, trust)?, config })
    }

    async fn connect(&self) -> Result<MultiplexedConnection> {
        Ok(self.client.get_multiplexed_async_connection_with_config(&self.config).await?)
    }
}

impl Dialer for Server {
    fn dial(&self) -> BoxFuture<'_, Result<Box<dyn Session>>> {
        Box::pin(async { Ok(Box::new(Keys(self.connect().await?)) as Box<dyn Session>) })
    }
}

struct Keys(MultiplexedConnection);

impl Keys {
    async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        command.query_async(&mut self.0.clone()).await
    }
}

fn key(run: i64) -> String {
    format!("ledger:{run}")
}

impl Session for Keys {
    fn add_note<'a>(&'a self, note: &'a str) -> BoxFuture<'a, Result<()>> {
        // Equal scores sort by name.
        Box::pin(async move { Ok(self.ask(cmd("ZADD").arg("notes").arg(0).arg(note)).await?) })
    }

    fn notes(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async { Ok(self.ask(cmd("ZRANGE").arg("notes").arg(0).arg(-1)).await?) })
    }

    fn followers(&self) -> BoxFuture<'_, Result<usize>> {
        Box::pin(async {
            let info: String = self.ask(cmd("INFO").arg("replication")).await?;
            ensure!(info.contains("role:master"), "the server does not lead");
            Ok(info.matches("state=online").count())
        })
    }

    fn add_row(&self, run: i64, row: i64) -> BoxFuture<'_, Outcome> {
        Box::pin(async move {
            match self.ask(cmd("ZADD").arg(key(run)).arg(row).arg(row)).await {
                Ok(()) => Outcome::Acknowledged,
                // Only the server's own refusal has a code.
                Err(error) if error.code().is_some() => Outcome::Failed,
                Err(_) => Outcome::Unknown,
            }
        })
    }

    fn confirm(&self) -> BoxFuture<'_, bool> {
        Box::pin(async { self.ask::<u32>(cmd("WAIT").arg(1).arg(WAIT_MILLISECONDS)).await.is_ok_and(|got| got >= 1) })
    }

    fn rows(&self, run: i64) -> BoxFuture<'_, Result<BTreeSet<i64>>> {
        Box::pin(async move {
            let mut rows = BTreeSet::new();
            loop {
                let after = rows.last().map_or("-inf".into(), |last| format!("({last}"));
                let mut range = cmd("ZRANGE");
                range.arg(key(run)).arg(after).arg(&["+inf", "BYSCORE", "LIMIT", "0"]).arg(PAGE);
                let page: Vec<i64> = self.ask(&range).await?;
                rows.extend(&page);
                if page.len() < PAGE {
                    break;
                }
            }
            // A deposed leader may still answer, from rows that are out of date.
            self.followers().await?;
            Ok(rows)
        })
    }

    fn newest_rows(&self, run: i64) -> BoxFuture<'_, Result<Vec<i64>>> {
        Box::pin(async move { Ok(self.ask(cmd("ZRANGE").arg(key(run)).arg(-i32::from(NEWEST)).arg(-1)).await?) })
    }
}
