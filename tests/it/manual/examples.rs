//! Runs every settings file and `tidemark` command of the manual, and on a server its SQL too.
//!
//! A page is followed from top to bottom, and its settings add up. The sample and servers on loopback
//! stand in for what it names in Azure. Lines for other programs, such as `az`, are not run.

use std::cell::Cell;
use std::process::{Command, Output};

use super::{ROOT, code_blocks, pages, read, search_path};
use crate::choosing::KEY;
use crate::dataverse::model::Entity;
use crate::dataverse::server::Org;
use crate::package::PROGRAM;
use crate::support::db::Database;
use crate::support::server::Server;
use crate::support::{Scene, on_each_new_database};

const LAKE: &str = "https://contosolake.dfs.core.windows.net/dataverse-env-org";
const ENVIRONMENT: &str = "https://contoso.crm.dynamics.com";
const REFRESH: &str =
    "https://api.powerbi.com/v1.0/myorg/groups/WORKSPACE/datasets/MODEL/refreshes";
const VIRTUAL_ENTITY: &str = "mserp_custtransbientity";
/// Dataverse's stand-in only stores this address, and nothing calls it.
const APP: &str = "https://app.example";

struct Reader<'s> {
    s: &'s Scene,
    settings: String,
    /// The manual's words, each with what stands in for it, in the order in which they are replaced.
    stand_ins: Vec<(&'static str, String)>,
    _servers: (Org, Server),
}

impl<'s> Reader<'s> {
    fn new(s: &'s mut Scene) -> Self {
        s.run("sync --source sample --target sqlite:old.db", 0);
        let org = application_of_the_sample(s);
        let receiver = Server::start(axum::Router::new().fallback(|| async {}));
        let environment = s.env.remove("TIDEMARK_APPLICATION").unwrap();
        s.env.remove("TIDEMARK_SOURCE");
        s.env.remove("TIDEMARK_SCHEMA");
        for folder in ["models", "views"] {
            std::fs::create_dir(s.path(folder)).unwrap();
        }
        std::fs::write(s.path("moved.toml"), "source = 'sample'").unwrap();
        let view = "CREATE VIEW customers AS SELECT accountnum FROM custtable";
        std::fs::write(s.path("views/entity.sql"), view).unwrap();
        std::fs::write(s.path("tidemark-x86_64-unknown-linux-musl"), PROGRAM).unwrap();

        let sample = format!("{ROOT}/sample");
        let files = if s.is_sql_server() { "" } else { "# " };
        let stand_ins = [
            (LAKE, &*sample),
            (ENVIRONMENT, &environment),
            (REFRESH, &receiver.origin),
            ("https://tidemark-contoso.azurewebsites.net", APP),
            ("tcp:contoso-sql.database.windows.net", "tcp:127.0.0.1"),
            ("files = ", &format!("{files}files = ")),
            ("EXEC dw.refresh_sales", "SELECT"),
            ("@last", "'2026-01-01'"),
            (
                "old.db --from",
                "old.db --config moved.toml --target sqlite:new.db --from",
            ),
            ("adopt --from", "adopt --database sqlite:old.db --from"),
            (
                "tidemark sync --watch",
                "timeout --preserve-status 3 tidemark sync --watch",
            ),
            ("$(openssl rand -base64 32)", KEY),
            ("| jq -r .purgeable_before", "| grep purgeable_before"),
            (
                " TOKEN",
                r#" "$(grep -o -m1 '[0-9]*/all/[^"]*' changes.jsonl)""#,
            ),
            (" TABLE", " custtrans"),
            (" KEY", " 5637144577"),
            (" FOLDER", " 2026-01-05T08.00.09Z"),
        ];
        Self {
            s,
            settings: String::new(),
            stand_ins: stand_ins.map(|(words, with)| (words, with.into())).into(),
            _servers: (org, receiver),
        }
    }

    fn localised(&self, example: &str) -> String {
        let replace = |text: String, (words, with): &(&str, String)| text.replace(words, with);
        let text = self.stand_ins.iter().fold(example.to_owned(), replace);
        let rest = text.replace(APP, "");
        assert!(
            !rest.contains("https://") && !rest.contains("windows.net"),
            "nothing stands in for a host of:\n{example}"
        );
        text
    }

    fn add_settings(&mut self, toml: &str) {
        self.settings += &self.localised(toml);
        let source = if self.settings.contains("source = ") {
            ""
        } else {
            "source = 'sample'\n"
        };
        self.s.configure(format!("{source}{}", self.settings));
    }

    fn shell(&self, script: &str) -> Output {
        Command::new("sh")
            .args(["-ec", &self.localised(script)])
            .current_dir(self.s.path(""))
            .env_clear()
            .env("PATH", search_path())
            .envs(&self.s.env)
            .output()
            .unwrap()
    }

    #[track_caller]
    fn succeeds(&self, script: &str) {
        let done = self.shell(script);
        let [stdout, stderr] = [&done.stdout, &done.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(done.status.success(), "{script}\n{stdout}{stderr}");
    }

    /// Returns how many settings files and commands it has run.
    fn follow(mut self, page: &str) -> usize {
        // Any other page is for a reader whose tables are loaded.
        let loads = page.contains("\ntidemark sync");
        let sync = format!("TIDEMARK_MASK_KEY='{KEY}' tidemark sync");
        let mut examples = 0;
        self.add_settings("");
        for (language, text) in code_blocks(page) {
            let commands = commands(text);
            match language {
                "toml" => {
                    self.add_settings(text);
                    examples += 1;
                }
                "sh" if !commands.is_empty() => {
                    if !loads {
                        self.succeeds(&sync);
                    }
                    self.succeeds(&commands.join("\n"));
                    examples += commands.len();
                }
                // dbt's template is no SQL yet, and the query on `sys` is for AxDB.
                "sql"
                    if self.s.is_sql_server() && !text.contains("{{") && !text.contains("sys.") =>
                {
                    self.succeeds(&sync);
                    self.s.query(&self.localised(text));
                }
                _ => {}
            }
        }
        self.succeeds(&sync);
        examples
    }
}

/// An environment with the rows of `old.db`, and with Sales tables.
fn application_of_the_sample(s: &mut Scene) -> Org {
    let entities = ["account", "opportunity", "lead", VIRTUAL_ENTITY].map(Entity::new);
    let org = Org::behind_the_lake(s, entities);
    let live = |table: &str| {
        let query = format!("SELECT Id, versionnumber FROM {table} WHERE IsDeleted = 0");
        Database::Sqlite(s.path("old.db")).query(&query).unwrap()
    };
    for row in live("custtrans") {
        org.put_key(VIRTUAL_ENTITY, &row["id"], &[]);
    }
    for row in live("account") {
        let place = org.put_key("account", &row["id"], &[]) as u64;
        let mut state = org.state();
        let rows = &mut state.entities.get_mut("account").unwrap().rows;
        let cells = &mut rows.get_mut(&place).unwrap().cells;
        cells.insert("versionnumber".into(), row["versionnumber"].clone());
    }
    org
}

fn commands(block: &str) -> Vec<&str> {
    let is_ours = |line: &&str| line.starts_with("tidemark ") || line.starts_with("export ");
    block.lines().filter(is_ours).collect()
}

#[test]
fn every_block_of_settings_or_commands_works() {
    let examples = Cell::new(0);
    // The first guide has a test of its own, which compares the output too.
    for page in pages().iter().filter(|page| !page.ends_with("try.md")) {
        let page = read(page);
        let is_example = |(language, text)| language == "toml" || !commands(text).is_empty();
        if code_blocks(&page).any(is_example) {
            on_each_new_database(|s| examples.set(examples.get() + Reader::new(s).follow(&page)));
        }
    }
    assert!(examples.get() > 35, "only {} examples", examples.get());
}

#[test]
fn every_command_in_a_sentence_is_carried_out() {
    let mut commands = std::collections::BTreeSet::new();
    for page in pages().iter().map(|page| read(page)) {
        let prose = page.split("```").step_by(2);
        let quoted = prose.flat_map(|text| text.split('`').skip(1).step_by(2));
        commands.extend(
            quoted
                .filter(|it| it.starts_with("tidemark "))
                .map(str::to_owned),
        );
    }
    assert!(commands.len() > 10, "{commands:?}");
    for command in commands {
        let s = &mut Scene::sqlite();
        let mut reader = Reader::new(s);
        reader.add_settings(&format!(
            "application = '{ENVIRONMENT}'\n[table.custtrans]\nentity = '{VIRTUAL_ENTITY}'"
        ));
        reader.succeeds(&format!("tidemark sync\n{command}"));
    }
}
