//! Tests that need the inside of the crate: for speed, to inject faults, or to reach a parser alone.

mod catalogue;
mod faults;
mod fuzz;
mod growth;
mod model;
mod oracles;
mod plans;
mod sim;
mod sql_text;
mod timing;
mod trial;
mod tsql;
mod views;
mod watching;

#[allow(dead_code, reason = "the integration tests use the rest")]
#[path = "../../tests/it/support"]
mod support {
    pub mod db;
    pub mod lake;
    pub mod outside;
    pub mod parquet;
    pub mod server;
    pub mod story;
}

use crate::destination::{Connection, connector};
use crate::settings::{Inputs, Settings};
use crate::source::SourceClient;
use crate::sync::Engine;
use support::db::{Database, Row};
use support::lake::Lake;

/// The program's allocator, with which the simulation is a fifth quicker.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A lake and a SQLite target, for an engine in this process.
struct Bench {
    home: tempfile::TempDir,
    lake: Lake,
}

impl Bench {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let lake = Lake {
            root: home.path().join("lake"),
        };
        lake.open(1);
        Self { home, lake }
    }

    fn engine(&self, flags: &[(&'static str, &str)]) -> Engine {
        Engine::new(self.settings(flags))
    }

    /// An engine whose every connection is what `wrap` makes of the real one.
    fn wrapped_engine(
        &self,
        flags: &[(&'static str, &str)],
        wrap: impl Fn(Box<dyn Connection>) -> Box<dyn Connection> + Send + Sync + 'static,
    ) -> Engine {
        let settings = self.settings(flags);
        let (origin, real) = (
            SourceClient::new(&settings),
            connector(&settings.target, settings.identity),
        );
        Engine::with(
            settings,
            origin,
            Box::new(move |access| real(access).map(&wrap)),
        )
    }

    fn settings(&self, flags: &[(&'static str, &str)]) -> Settings {
        let (source, target) = (
            self.lake.root.display().to_string(),
            format!("sqlite:{}", self.home.path().join("t.db").display()),
        );
        let flags = flags
            .iter()
            .map(|(key, value)| (*key, value.to_string()))
            .chain([("source", source), ("target", target)]);
        Inputs {
            flags: flags.collect(),
            ..Default::default()
        }
        .load()
        .unwrap()
    }

    fn rows(&self, table: &str) -> Vec<Row> {
        Database::Sqlite(self.home.path().join("t.db"))
            .query(&format!("SELECT * FROM {table}"))
            .unwrap()
    }
}
