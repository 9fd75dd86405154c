//! Clients that ask for far more than they read.

use anyhow::Result;
use mongodb::bson::{Document, doc};
use redis::{Client, TlsCertificates, cmd};
use shoal_lab::Engine;

use crate::{Binding, Route};

impl Binding {
    /// Asks for hundreds of megabytes and reads none of them, until the result is dropped. The server may drop the client.
    pub async fn slow_reader(&self, route: Route) -> Result<Box<dyn Send>> {
        Ok(match self.engine {
            Engine::PostgreSQL => {
                let client = self.connect(route).await?;
                let rows = "copy (select repeat('x', 1000) from generate_series(1, 1000) a, generate_series(1, 1000) b) to stdout";
                Box::new((client.copy_out(rows).await?, client))
            }
            Engine::Valkey | Engine::Redis => {
                super::choose_cryptography();
                let trust = TlsCertificates { client_tls: None, root_cert: Some(self.authority.clone().into_bytes()) };
                let client = Client::build_with_tls(self.uri.replacen(&self.host, &self.host(route), 1), trust)?;
                let request = cmd("EVAL").arg("return string.rep('x', 1000000)").arg(0).get_packed_command();
                let ask = move || {
                    let mut connection = client.get_connection_with_timeout(super::PATIENCE)?;
                    connection.send_packed_command(&request.repeat(500)).map(|()| connection)
                };
                Box::new(tokio::task::spawn_blocking(ask).await??)
            }
            Engine::MongoDB => {
                let ledger = self.mongo().await?.collection::<Document>("ledger");
                let copies = [doc! {"$set": {"copy": {"$range": [0, 10_000]}}}, doc! {"$unwind": "$copy"}];
                Box::new(ledger.aggregate(copies).await?)
            }
        })
    }
}
