//! Several profiles in one settings file: an export, `fno`, and Dataverse, `crm`.

use serde_json::Value;

use crate::dataverse::accounts;
use crate::dataverse::server::{Org, ROOT, Reply};
use crate::handler::host::{Host, blob, http, message};
use crate::support::{Scene, Table, folder, key, on_each_target};

/// `top`, `fno` and `crm` are more lines for those places of the file.
fn configure(s: &Scene, org: &Org, [top, fno, crm]: [&str; 3]) {
    let (lake, api) = (s.lake.root.display(), &org.server.origin);
    s.configure(format!(
        "{top}\n[profile.fno]\nsource = '{lake}'\n{fno}\n[profile.crm]\nsource = '{api}{ROOT}'\ntables = ['account']\n{crm}"
    ));
}

fn with_both(test: impl Fn(&mut Scene, &Org)) {
    on_each_target(|s| {
        let (org, t) = (accounts(s, 2), Table::plain());
        s.env
            .retain(|name, _| !["TIDEMARK_SOURCE", "TIDEMARK_TABLES"].contains(&&**name));
        s.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
        configure(s, &org, [""; 3]);
        test(s, &org);
    });
}

/// Each table of a report as its profile and its name.
fn listed(report: &Value) -> Vec<String> {
    let name = |table: &Value| {
        format!(
            "{} {}",
            table["profile"].as_str().unwrap(),
            table["name"].as_str().unwrap()
        )
    };
    let mut names = Vec::from_iter(report["tables"].as_array().unwrap().iter().map(name));
    names.sort();
    names
}

const BOTH: [&str; 2] = ["crm account", "fno t"];

#[test]
fn commands_act_on_all_profiles_or_on_one_also_without_the_file() {
    with_both(|s, org| {
        for command in ["plan", "sync", "status", "verify", "tables", "reload --all"] {
            assert_eq!(
                listed(&s.run(&format!("{command} --json"), 0).json()),
                BOTH,
                "{command}"
            );
        }
        assert_eq!(
            [&s.state("account")["profile"], &s.state("t")["profile"]],
            ["crm", "fno"]
        );
        s.run("doctor", 0)
            .says(&["profile crm: organisation", "profile fno: folder"]);
        s.run("status --html page.html", 0)
            .says(&["profile  table", "crm      account"]);
        assert!(
            std::fs::read_to_string(s.path("page.html"))
                .unwrap()
                .contains(">crm<")
        );
        s.run("sync --profile crn", 2)
            .says(&["no profile `crn`", "crm, fno"]);
        s.run(&format!("erase account {}", key(2)), 0);
        assert_eq!(s.run("changes t", 0).stdout.lines().count(), 1);

        std::fs::remove_file(s.path("tidemark.toml")).unwrap();
        let t = Table::plain();
        s.lake.add(2, &t, &[t.upsert(1, 2, &["b"])]);
        org.name(1, "new");
        assert_eq!(
            listed(&s.run("sync --profile FNO --json", 0).json()),
            ["fno t"]
        );
        assert_eq!(listed(&s.run("sync --json", 0).json()), ["crm account"]);
        assert_eq!(listed(&s.run("status --json", 0).json()), BOTH);
        s.run("init", 0);
        assert_eq!(listed(&s.run("verify --json", 0).json()), BOTH);
        s.run("settings", 0)
            .says(&["[profile.crm]", "[profile.fno]"]);
        assert_eq!(
            [s.live("account", "name"), s.live("t", "name")],
            [["new"], ["b"]]
        );
    });
}

#[test]
fn section_beats_a_variable_and_the_profiles_variable_beats_the_section() {
    with_both(|s, org| {
        let top = "history = true\n[mask]\nname = 'null'\n[table.'*']\nlabels = false";
        configure(
            s,
            org,
            [
                top,
                "history = true\n[profile.fno.mask]\nNAME = 'keep'",
                "history = false",
            ],
        );
        s.set("TIDEMARK_HISTORY", "false");
        s.set("TIDEMARK_PROFILE_CRM_HISTROY", "true");
        s.run("sync", 2)
            .says(&["TIDEMARK_PROFILE_CRM_HISTROY is not a setting"]);
        s.env.remove("TIDEMARK_PROFILE_CRM_HISTROY");
        s.sync();
        assert!(s.has_table("t_history") && !s.has_table("account_history"));
        assert_eq!(
            [&s.live("t", "name")[0], &s.live("account", "name")[0]],
            ["a", crate::support::db::NULL]
        );
        s.set("TIDEMARK_PROFILE_CRM_HISTORY", "true");
        s.sync();
        assert!(s.has_table("account_history"));
    });
}

#[test]
fn profile_that_fails_stops_no_other() {
    with_both(|s, org| {
        configure(s, org, ["", "", "parallel = 0"]);
        s.run("sync", 2)
            .says(&["profile crm: ", "[profile.crm], `parallel`"]);
        assert_eq!(s.live("t", "name"), ["a"]);
        configure(s, org, [""; 3]);
        s.lake.write("Changelog/changelog.info", "notes");
        let report = s.run("sync --json", 1).json();
        assert!(
            report["error"]["message"]
                .as_str()
                .unwrap()
                .starts_with("profile fno: ")
        );
        assert_eq!(listed(&report), ["crm account"]);
        assert_eq!(listed(&s.run("status --json", 1).json()), BOTH);
        s.run("verify", 1).says(&["profile fno: ", "account"]);
        s.run("sync account", 0);

        let host = Host::start(s);
        org.name(1, "new");
        host.handler
            .stderr
            .find(&[&host.tick().id, "run needs attention", "profile fno"]);
        assert_eq!(s.live("account", "name")[0], "new");
        s.lake.open(2);
        org.tamper(|_, reply| *reply = Reply::error(403, "0x80040220", "No."));
        s.run("sync t", 0);
    });
}

#[test]
fn table_that_two_profiles_want_stays_with_the_one_that_has_it() {
    with_both(|s, org| {
        s.sync();
        let (t, account) = (Table::plain(), Table::new("account", &["name:string"]));
        let files = [
            ("t/1.csv", &[t.upsert(1, 2, &["b"])][..]),
            ("account/1.csv", &[account.upsert(9, 1, &["lake"])]),
        ];
        s.lake.folder(2, &[&t, &account], &files);
        let dispute = ["the profiles fno and crm both want the table `account`"];
        for (command, exit_code) in [
            ("sync", 2),
            ("reload account --profile fno --yes", 2),
            ("status", 1),
            ("plan", 1),
            ("doctor", 2),
        ] {
            s.run(command, exit_code).says(&dispute);
        }
        s.run("reload --all --yes", 0);
        assert_eq!(
            [s.live("account", "name"), s.live("t", "name")],
            [vec!["a1", "a2"], vec!["b"]]
        );
        assert_eq!(
            [&s.state("account")["state"], &s.state("account")["profile"]],
            ["ok", "crm"]
        );
        configure(s, org, ["", "exclude_tables = ['account']", ""]);
        s.sync();
        assert!(!s.run("status", 0).said.contains("forget"));
        assert_eq!(s.run("changes account", 0).stdout.lines().count(), 2);
    });
}

#[test]
fn settings_that_profiles_cannot_share_are_refused() {
    let s = Scene::sqlite();
    s.lake.add(1, &Table::plain(), &[]);
    let groups = "[profile.a]\nsource = 'sample'\ngroup.g.tables = ['*']\n[profile.b]\ngroup.g.tables = ['t']";
    for (file, message) in [
        (
            "[profile.a]\n[profile.b]",
            "reads folder lake into the same schema",
        ),
        (groups, "has a group `g` in the same schema"),
        (
            "[group.g]\ntables = ['t']\n[profile.a]",
            "belongs to one profile",
        ),
        ("[profile.'a b']", "cannot name a profile"),
        ("[profile.a-b]\n[profile.A_B]", "is there twice"),
        ("profile = 'a'", "must be sections"),
        ("[profile.a]\nhistroy = true", "Did you mean"),
    ] {
        s.configure(file);
        s.run("sync", 2).says(&[message]);
    }
    assert!(!s.has_table("t"));
}

#[test]
fn each_profile_keeps_its_own_views_and_after_sync() {
    with_both(|s, org| {
        s.sync();
        s.query("CREATE TABLE {s}calls (n int)");
        let (prefix, views) = match s.is_sql_server() {
            true => (format!("{}.", s.schema), format!("{}_v", s.schema)),
            false => (String::new(), "v".to_owned()),
        };
        let top = format!("after_sync = 'INSERT INTO {prefix}calls VALUES (1)'");
        configure(
            s,
            org,
            [
                &top,
                "",
                &format!("[profile.crm.views.{views}]\nstyle = 'active'"),
            ],
        );
        let view = if s.is_sql_server() {
            format!("{views}.account")
        } else {
            "v_account".to_owned()
        };
        for _ in 0..3 {
            assert!(!s.sync().said.contains("dropped"));
            assert_eq!(s.query(&format!("SELECT * FROM {view}")).len(), 2);
        }
        assert_eq!(s.query("SELECT * FROM {s}calls").len(), 2);
        org.name(1, "new");
        s.sync();
        assert_eq!(s.query("SELECT * FROM {s}calls").len(), 3);
    });
}

#[test]
fn one_app_serves_all_profiles() {
    with_both(|s, org| {
        configure(s, org, ["fan_out = true", "", ""]);
        let host = Host::from_package(s);
        let queued = host.tick().queued();
        assert_eq!(
            queued,
            [
                r#"{"table":"account","profile":"crm"}"#,
                r#"{"table":"t","profile":"fno"}"#
            ]
        );
        host.invoke("sync_table", &message(&queued[0]), 200);
        host.invoke("sync_table", &message(r#"{"table":"t"}"#), 200);
        let status = host.invoke("status", &http("GET", "application/json"), 200);
        let status: Value = serde_json::from_str(status.response().2).unwrap();
        assert_eq!(listed(&status), BOTH);
        assert_eq!(
            [&status["tables"][0]["rows"], &status["tables"][1]["rows"]],
            [2, 1]
        );
        org.requests();
        host.invoke("folder_ready", &blob(&folder(1), b"{}"), 200);
        assert!(org.requests().is_empty());
    });
}

#[test]
fn tables_whose_profile_has_left_the_file_are_told_of_and_stay_protected() {
    with_both(|s, org| {
        s.sync();
        let crm = format!(
            "[profile.crm]\nsource = '{}{ROOT}'\ntables = ['account']",
            org.server.origin
        );
        s.configure(format!("source = 'lake'\n{crm}"));
        s.sync().says(&["no profile reads folder lake"]);
        s.backdate("last_sync_utc", chrono::TimeDelta::hours(3));
        for command in ["sync", "status"] {
            s.run(command, 1)
                .says(&["no profile reads folder lake", "`t`"]);
        }
        s.configure(format!("[mask]\n't.name' = 'null'\n{crm}"));
        s.run("changes t", 1).says(&["that the settings hide"]);
        std::fs::remove_file(s.path("tidemark.toml")).unwrap();
        s.run("sync", 2);
        s.configure(&crm);
        s.run("forget t --drop --yes", 0);
        assert!(!s.sync().said.contains("no profile"));
    });
}

#[test]
fn what_one_profile_hides_is_not_shown_by_a_slip_in_another_place() {
    with_both(|s, org| {
        configure(s, org, ["", "mask.'account.name' = 'null'", ""]);
        s.run("sync", 1)
            .says(&["profile fno has a mask or a filter for this table"]);
        assert!(!s.has_table("account"));
        configure(
            s,
            org,
            ["", "mask.name = 'null'\ndelete_mode = 'hardd'", ""],
        );
        assert!(
            s.run("changes t", 2)
                .says(&["profile fno"])
                .stdout
                .is_empty()
        );

        let (t, private) = (Table::plain(), Table::new("private", &["name:string"]));
        s.lake.folder(2, &[&t, &private], &[]);
        let top = "exclude_tables = ['private']\n[table.account]\nexclude_columns = ['name']";
        configure(
            s,
            org,
            [
                top,
                "exclude_tables = 'nothing'",
                "table.account.exclude_columns = []",
            ],
        );
        s.sync();
        assert!(
            !s.has_table("private")
                && s.rows("account")
                    .values()
                    .all(|row| !row.contains_key("name"))
        );

        s.run("sync --tables t", 2)
            .says(&["cannot hold for several profiles"]);
        std::fs::rename(&s.lake.root, s.path("moved")).unwrap();
        configure(
            s,
            org,
            ["[table.account]\nexclude_columns = ['name']", "", ""],
        );
        s.run("sync --profile fno --source moved", 2)
            .says(&["private: it is no longer in `exclude_tables`"]);
    });
}

#[test]
fn retention_of_one_profile_leaves_the_quarantine_of_another() {
    with_both(|s, org| {
        let t = Table::plain();
        s.lake
            .add(2, &t, &[t.row("no key", Some(2), 0, Some(&["kept"]))]);
        configure(s, org, ["", "", "retention_days = 1"]);
        s.run("sync", 1);
        let (schema, then) = (
            &s.schema,
            (chrono::Utc::now() - chrono::TimeDelta::days(30)).format("%FT%T.0000000"),
        );
        s.query(&format!(
            "UPDATE {{rep}}quarantine SET quarantined_utc = '{then}' \
             WHERE table_id IN (SELECT table_id FROM {{rep}}tables WHERE schema_name = '{schema}')"
        ));
        org.name(1, "new");
        s.run("sync --profile crm", 0);
        s.run("quarantine list --json", 0).says(&["kept"]);
    });
}

#[test]
fn status_of_the_whole_target_takes_no_profile_for_gone() {
    with_both(|s, _| {
        s.sync();
        std::fs::remove_file(s.path("tidemark.toml")).unwrap();
        let status = s.run("status --json", 0).json();
        assert!(!status.to_string().contains("no profile reads"), "{status}");
    });
}
