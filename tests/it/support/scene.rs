//! One lake, one empty target, and the binary under test.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use super::db::{Database, Row};
use super::lake::Lake;
use super::outside::{SQL_SERVER, count_sqlite_only, has_sql_server, needs};

pub const BINARY: &str = env!("CARGO_BIN_EXE_tidemark");

pub fn on_each_target(test: impl Fn(&mut Scene)) {
    test(&mut Scene::sqlite());
    if has_sql_server() {
        test(&mut Scene::sql_server());
    } else {
        count_sqlite_only();
    }
}

/// For a test that needs `_rep` to itself. The server's login must be allowed to create databases.
pub fn on_each_new_database(test: impl Fn(&mut Scene)) {
    test(&mut Scene::sqlite());
    if has_sql_server() {
        // Babelfish's databases share their application locks, and these tests all use `dbo`.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        test(&mut Scene::in_new_database(&needs(SQL_SERVER)));
    } else {
        count_sqlite_only();
    }
}

pub struct Scene {
    home: tempfile::TempDir,
    pub lake: Lake,
    pub database: Database,
    pub schema: String,
    pub binary: PathBuf,
    /// All the environment that the binary gets, so it never finds an identity by chance.
    pub env: BTreeMap<String, String>,
}

pub struct Output {
    pub stdout: String,
    /// Both streams.
    pub said: String,
}

impl Output {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn says(&self, phrases: &[&str]) -> &Self {
        assert!(
            phrases.iter().all(|phrase| self.said.contains(phrase)),
            "not all of {phrases:?} are in:\n{}",
            self.said
        );
        self
    }
}

impl Scene {
    pub fn sqlite() -> Self {
        Self::new(None)
    }

    /// In a schema of its own.
    pub fn sql_server() -> Self {
        Self::new(Some(needs(SQL_SERVER)))
    }

    /// In the schema `dbo` of a new database, which shares its `_rep` with no other test.
    pub fn in_new_database(server: &str) -> Self {
        let name = format!("test_{:x}", fastrand::u64(..));
        let create = format!("CREATE DATABASE {name}");
        Database::SqlServer(server.into()).query(&create).unwrap();
        let (mut s, target) = (Self::sqlite(), format!("{server};Database={name}"));
        s.set("TIDEMARK_TARGET", &target);
        s.database = Database::SqlServer(target);
        s
    }

    fn new(server: Option<String>) -> Self {
        let home = tempfile::tempdir().unwrap();
        let (root, file) = (home.path().join("lake"), home.path().join("target.db"));
        std::fs::create_dir(&root).unwrap();
        let schema = if server.is_some() {
            format!("test_{:x}", fastrand::u64(..))
        } else {
            "dbo".into()
        };
        let target = server
            .clone()
            .unwrap_or(format!("sqlite:{}", file.display()));
        let env = [
            ("TIDEMARK_SOURCE", root.display().to_string()),
            ("TIDEMARK_TARGET", target),
            ("TIDEMARK_SCHEMA", schema.clone()),
        ];
        let database = server.map_or(Database::Sqlite(file), Database::SqlServer);
        Self {
            home,
            lake: Lake { root },
            database,
            schema,
            binary: BINARY.into(),
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
        }
    }

    pub fn is_sql_server(&self) -> bool {
        matches!(self.database, Database::SqlServer(_))
    }

    /// A path in the binary's working directory.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn set(&mut self, variable: &str, value: impl ToString) {
        self.env.insert(variable.to_owned(), value.to_string());
    }

    pub fn configure(&self, toml: impl AsRef<[u8]>) {
        std::fs::write(self.path("tidemark.toml"), toml).unwrap();
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .args(args)
            .current_dir(self.home.path())
            .env_clear()
            .env("PATH", self.home.path())
            .envs(&self.env);
        command
    }

    /// Runs a command line, split at spaces, and checks its exit code.
    #[track_caller]
    pub fn run(&self, line: &str, exit_code: i32) -> Output {
        let done = self
            .command(&line.split_whitespace().collect::<Vec<_>>())
            .output()
            .unwrap();
        let [stdout, stderr] =
            [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let said = format!("{stdout}{stderr}");
        assert_eq!(
            done.status.code(),
            Some(exit_code),
            "`{line}` on {}:\n{said}",
            if self.is_sql_server() {
                "SQL Server"
            } else {
                "SQLite"
            }
        );
        Output { stdout, said }
    }

    #[track_caller]
    pub fn sync(&self) -> Output {
        self.run("sync", 0)
    }

    /// For a sync that is refused without `--yes`.
    #[track_caller]
    pub fn sync_with_consent(&self) -> Output {
        self.run("sync", 2).says(&["consent is needed"]);
        self.run("sync --yes", 0)
    }

    /// In the text, `{s}` stands for the schema's prefix and `{rep}` for that of `_rep`.
    pub fn try_query(&self, sql: &str) -> Result<Vec<Row>, String> {
        let (schema, rep) = if self.is_sql_server() {
            (format!("[{}].", self.schema), "_rep.")
        } else {
            (String::new(), "_rep_")
        };
        self.database
            .query(&sql.replace("{s}", &schema).replace("{rep}", rep))
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<Row> {
        self.try_query(sql).unwrap()
    }

    /// The table's row of the `status` view.
    #[track_caller]
    pub fn state(&self, table: &str) -> Row {
        self.query(&format!(
            "SELECT * FROM {{rep}}status WHERE schema_name = '{}' AND table_name = '{table}'",
            self.schema
        ))
        .remove(0)
    }

    /// Puts a time of all the scene's tables into the past, in place of waiting.
    pub fn backdate(&self, column: &str, age: chrono::TimeDelta) {
        let then = (chrono::Utc::now() - age).format("%FT%T.0000000");
        self.query(&format!(
            "UPDATE {{rep}}tables SET {column} = '{then}' WHERE schema_name = '{}'",
            self.schema
        ));
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.try_query(&format!("SELECT 1 AS n FROM {{s}}[{table}]"))
            .is_ok()
    }

    /// By `Id`.
    #[track_caller]
    pub fn rows(&self, table: &str) -> BTreeMap<String, Row> {
        let rows = self.query(&format!("SELECT * FROM {{s}}[{table}]"));
        let keyed: BTreeMap<_, _> = rows
            .iter()
            .map(|row| (row["id"].clone(), row.clone()))
            .collect();
        assert_eq!(keyed.len(), rows.len(), "{table} holds a key twice");
        keyed
    }

    /// One column of the rows that are not deleted, in the order of their keys.
    #[track_caller]
    pub fn live(&self, table: &str, column: &str) -> Vec<String> {
        self.rows(table)
            .into_values()
            .filter(|row| row["isdeleted"] == "0")
            .map(|row| row[column].clone())
            .collect()
    }
}
