//! A backend's packets, from its greeting on, as answers to each kind of request that the proxy makes.

use std::path::Path;
use std::sync::Arc;

use mycat_rs::backend::{Backends, Connection, Reply, Setup};
use mycat_rs::config::{Config, HostId};
use mycat_rs::wire::{self, Result};
use tokio::net::TcpListener;

use super::{exchange, framed, pieces};

pub struct Mock {
    listener: TcpListener,
    backends: Backends,
}

impl Mock {
    pub async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut config = Config::load(Path::new("conf")).unwrap().config;
        config.hosts[0].writers[0].endpoint.port = listener.local_addr().unwrap().port();
        Self { listener, backends: Backends::new(&Arc::new(config)) }
    }

    pub async fn answer_with(&self, input: &[u8]) {
        let bytes: Vec<u8> = pieces(input).flat_map(framed).collect();
        let serving = async { exchange(self.listener.accept().await.unwrap().0, &bytes).await };
        let asking = async {
            let setup = Setup { settings: &Arc::default(), database: "", found_rows: false, clock: None };
            if let Ok(mut lease) = self.backends.host(HostId(0)).writer().pool.lend(&setup, true).await {
                let _ = ask(&mut lease).await;
                lease.discard();
            }
        };
        tokio::join!(serving, asking);
    }
}

async fn ask(connection: &mut Connection) -> Result<()> {
    connection.send("text");
    read_as_binary(connection).await?;
    connection.send_exact(b"binary").await?;
    read_as_binary(connection).await?;
    connection.send_file(b"load", b"file").await?;
    connection.completion().await.map(drop)
}

/// As for a client's prepared statement.
async fn read_as_binary(connection: &mut Connection) -> Result<()> {
    if let Reply::Rows = connection.reply().await? {
        let kinds: Vec<_> = connection.columns().iter().map(|column| column.kind).collect();
        connection.each_row(|row| wire::text_row_to_binary(row, &kinds, &mut Vec::new())).await?;
    }
    Ok(())
}
