//! Lists what programs can rely on, one fact a line. This build must have every line of each release.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{fixture, released, write_fixture};
use crate::handler::host::{Host, blob, http, message, timer};
use crate::support::scene::on_each_new_database;
use crate::support::{Scene, Table, folder, key, on_each_target};

const RELEASES: [&str; 1] = ["0.2.0"];
/// The keys that have no flag, and so are in no help.
const FILE_ONLY: [&str; 10] = [
    "[table.good] columns = ['n']",
    "[table.good] exclude_columns = ['n']",
    "[table.good] types = { n = 'string' }",
    "[table.good] where = 'n > 0'",
    "[table.good] indexes = [['n']]",
    "[table.good] derived = ['bad']",
    "[mask] n = 'null'",
    "[group.g] tables = ['good']",
    "[views.v] style = 'axdb'",
    "[table.good] delete_mode = 'hard'",
];
const ALERT_LINES: [&str; 5] = [
    "table finished",
    "table stopped",
    "table stale",
    "run finished",
    "listening",
];

#[derive(Default)]
struct Surface(BTreeSet<String>);

impl Surface {
    fn of(s: &Scene) -> Self {
        let mut surface = Self::default();
        let [good, bad, torn] = ["good", "bad", "torn"].map(|name| Table::new(name, &["n:int64"]));
        let rows = |cell| [good.upsert(1, 1, &[cell]), good.upsert(2, 1, &["2"])];
        let tables = [&good, &bad, &torn];
        let first = [("good/1.csv", &rows("1")[..]), ("bad/1.csv", &rows("x"))];
        s.lake.folder(1, &tables, &first);
        surface.add_help(s, &[]);
        surface.add_file_keys(s);
        surface.add_commands(s);
        let second = [
            ("good/1.csv", &[good.delete(2, 2)][..]),
            ("torn/1.csv", &["cut,off".into()]),
        ];
        s.lake.folder(2, &tables, &second);
        surface.add_handler(s);
        for line in [
            "sync",
            "status",
            "changes good --consumer reader",
            "erase nothing 1",
        ] {
            surface.add_command(s, "with a stopped table", line);
        }
        surface.add_objects(s);
        surface
    }

    /// Commands with their flags. The help's settings are variables and keys of the file too.
    fn add_help(&mut self, s: &Scene, command: &[&str]) {
        let help = s.run(&format!("{} --help", command.join(" ")), 0).stdout;
        let mut heading = "";
        for line in help.lines() {
            let mut words = line.split_whitespace();
            match (heading, words.next()) {
                _ if !line.starts_with(' ') && !line.is_empty() => heading = line,
                ("Commands:", Some(name)) if name != "help" => {
                    self.add_help(s, &[command, &[name]].concat());
                }
                ("Settings:", Some(flag)) if flag.starts_with("--") => {
                    self.0.insert(format!("setting {flag}"));
                }
                ("Options:", Some(first)) if first.starts_with('-') => {
                    let flag = words.find(|_| first.ends_with(',')).unwrap_or(first);
                    let flag = format!("flag {} {flag}", command.join(" "));
                    let values = line.split_once("[possible values: ").unwrap_or_default().1;
                    for value in values.trim_end_matches(']').split_terminator(", ") {
                        self.0.insert(format!("{flag} {value}"));
                    }
                    self.0.insert(flag);
                }
                _ => {}
            }
        }
    }

    fn add_file_keys(&mut self, s: &Scene) {
        for key in FILE_ONLY {
            s.configure(key.replacen("] ", "]\n", 1));
            if s.command(&["plan"]).output().unwrap().status.code() != Some(2) {
                self.0.insert(format!("file {key}"));
            }
        }
        s.configure("history = true");
    }

    fn add_commands(&mut self, s: &Scene) {
        let erase = format!("erase good {}", key(1));
        for line in [
            "doctor",
            "plan",
            "tables",
            "tables good",
            "sync",
            "status",
            "changes good --consumer reader --ack",
            "verify",
            "reload good",
            "quarantine list",
            "quarantine replay --table bad",
            "quarantine drop --all",
            &erase,
            "forget bad --drop",
        ] {
            self.add_command(s, "", line);
        }
    }

    /// Its exit code and JSON keys. A command that the binary lacks prints no JSON, and adds nothing.
    fn add_command(&mut self, s: &Scene, when: &str, line: &str) {
        let args: Vec<_> = line.split(' ').chain(["--json"]).collect();
        let mut done = s.command(&args).output().unwrap();
        // CHANGELOG.md has this step for the commands that now need consent.
        if String::from_utf8_lossy(&done.stderr).contains("consent is needed") {
            done = s.command(&args).arg("--yes").output().unwrap();
        }
        if let Ok(json) = serde_json::from_slice(&done.stdout) {
            let name = format!("command {line} {when}");
            let name = name.trim_end();
            let code = done.status.code().unwrap();
            self.0.insert(format!("{name}: exit {code}"));
            self.add_json(&format!("{name}: "), &json);
        }
    }

    fn add_json(&mut self, path: &str, json: &Value) {
        let kind = match json {
            Value::Object(fields) => {
                for (name, value) in fields {
                    self.add_json(&format!("{path}.{name}"), value);
                }
                return;
            }
            Value::Array(items) => {
                for item in items {
                    self.add_json(&format!("{path}[]"), item);
                }
                ""
            }
            Value::Null => "",
            Value::Bool(_) => " boolean",
            Value::Number(_) => " number",
            Value::String(_) => " text",
        };
        self.0.insert(format!("{path}{kind}"));
    }

    fn add_handler(&mut self, s: &Scene) {
        let host = Host::start(s);
        let calls = [
            ("sync_timer", timer()),
            ("folder_ready", blob(&folder(2), b"{}")),
            ("sync_table", message(r#"{"table":"good"}"#)),
            ("status", http("GET", "application/json")),
            ("sync_now", http("POST", "application/json")),
        ];
        for (route, body) in calls {
            let reply = host.send(&format!("POST /{route}"), body.to_string().as_bytes());
            self.0.insert(format!("route {route}: {}", reply.status));
            if reply.body["Outputs"]["res"].is_object() {
                let (status, _, body) = reply.response();
                let json = serde_json::from_str(body).unwrap();
                self.add_json(&format!("route {route} answers {status}: "), &json);
            }
            if route == "sync_now" {
                host.outcome(&reply);
            }
        }
        host.handler.stderr.find(&["table stopped"]);
        for line in [host.handler.stdout.all(), host.handler.stderr.all()].concat() {
            self.add_log_line(&line);
        }
    }

    /// Alerts search for a line's words with its first field, and extract the other fields.
    fn add_log_line(&mut self, line: &str) {
        for words in ALERT_LINES {
            let Some((_, rest)) = line.split_once(&format!("{words} ")) else {
                continue;
            };
            let fields = rest.split(' ').filter_map(|word| word.split_once('='));
            for (at, (field, _)) in fields.filter(|(name, _)| !name.is_empty()).enumerate() {
                let gap = if at == 0 { " " } else { " .. " };
                self.0.insert(format!("log {words}{gap}{field}="));
            }
        }
    }

    /// The columns of the tables and views that the manual tells readers to query.
    fn add_objects(&mut self, s: &Scene) {
        s.run("reload bad", 1);
        let rep = [
            "status",
            "runs",
            "quarantine",
            "tombstones",
            "consumers",
            "format",
        ];
        let rep = rep.map(|name| format!("{{rep}}{name}"));
        for object in rep
            .iter()
            .map(String::as_str)
            .chain(["{s}good", "{s}good_history"])
        {
            for column in s.query(&format!("SELECT * FROM {object}"))[0].keys() {
                self.0.insert(format!("column {object}.{column}"));
            }
        }
    }

    #[track_caller]
    fn has_all_of(&self, release: &str) {
        let listed = std::fs::read_to_string(fixture(&format!("surface-{release}.txt"))).unwrap();
        let lost: Vec<_> = listed
            .lines()
            .filter(|line| !self.0.contains(*line))
            .collect();
        assert!(
            listed.lines().count() > 300 && lost.is_empty(),
            "{release} had {lost:#?}"
        );
    }
}

#[test]
fn every_released_command_flag_setting_route_key_column_and_log_line_is_still_there() {
    on_each_target(|s| {
        let surface = Surface::of(s);
        RELEASES
            .iter()
            .for_each(|release| surface.has_all_of(release));
    });
}

#[test]
#[ignore = "takes the binary of release 0.2.0: run scripts/upgrade"]
fn released_binary_has_the_surface_that_its_fixture_lists() {
    on_each_new_database(|s| {
        s.binary = released("0_2");
        let version = s.run("--version", 0).stdout;
        let version = version.split_whitespace().last().unwrap();
        let surface = Surface::of(s);
        let lines: String = surface.0.iter().map(|line| format!("{line}\n")).collect();
        write_fixture(&format!("surface-{version}.txt"), &lines);
        surface.has_all_of(version);
    });
}

#[test]
#[ignore = "needs a live SQL Server"]
fn procedures_take_the_released_parameters_by_place() {
    let s = Scene::sql_server();
    crate::operate::abc(&s);
    let read = format!(
        "DECLARE @token nvarchar(100); EXEC _rep.read_changes N't', N'reader', N'all', N'{}', @token OUTPUT; \
         EXEC _rep.acknowledge N'reader', @token",
        s.schema
    );
    let rows = s.query(&read);
    assert_eq!(rows.len(), 3);
    assert!(
        ["_op", "_token", "id", "name"]
            .iter()
            .all(|it| rows[0].contains_key(*it))
    );
    assert_eq!(s.query(&read).len(), 0);
}
