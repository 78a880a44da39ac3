//! Commands and function apps that have no settings file.

use super::{HIDDEN, SETTINGS, holdings, purged, without_file};
use crate::handler::host::{Host, timer};
use crate::support::scene::on_each_new_database;
use crate::support::{Scene, Table, on_each_target};
use crate::views::export;

fn shows_nothing_hidden(s: &Scene) -> bool {
    !holdings(s).iter().any(|value| value.contains(HIDDEN))
}

#[test]
fn sync_without_the_file_keeps_the_history_and_says_whose_settings_it_has() {
    on_each_target(|s| {
        purged(s);
        without_file(s);
        let said = s.sync().said;
        assert_eq!(
            said.matches("the settings that the target remembers")
                .count(),
            1
        );
        assert_eq!(
            s.query("SELECT * FROM {s}t_history WHERE name = 'f4'")
                .len(),
            1
        );
        s.configure(SETTINGS);
        s.run("plan", 0).says(&["Nothing to do"]);
    });
}

#[test]
fn init_writes_the_remembered_settings_out() {
    on_each_target(|s| {
        purged(s);
        s.sync();
        without_file(s);
        s.run("init", 0);
        assert!(
            !s.run("plan", 0)
                .says(&["Nothing to do"])
                .said
                .contains("remembers")
        );
    });
}

#[test]
fn flag_binds_later_commands_only_if_it_says_what_may_be_copied() {
    let mut s = Scene::sqlite();
    purged(&mut s);
    without_file(&s);
    s.run(
        "sync --companies usmf --yes --quarantine-limit 7 --tables t",
        0,
    );
    s.run("sync --companies usmf --yes --quarantine-limit 7", 0);
    let remembered = s.run("settings", 0).stdout;
    assert!(remembered.contains("currency") && !remembered.contains("quarantine_limit"));
    s.sync();
    assert_eq!(s.live("t", "name"), ["a1", "d1", "f4"]);
}

#[test]
fn command_for_some_tables_does_not_make_the_target_forget_what_is_hidden_of_others() {
    let mut s = Scene::sqlite();
    purged(&mut s);
    s.configure(SETTINGS.replace("exclude_tables = ['payroll']", ""));
    for line in ["sync --tables t", "sync --table t"] {
        s.run(line, 0);
        s.run("sync", 2).says(&["payroll"]);
    }
}

#[test]
fn unknown_source_or_schema_needs_a_file_or_consent() {
    on_each_new_database(|s| {
        purged(s);
        without_file(s);
        s.run("sync --schema dob", 2)
            .says(&["in the schema dbo", "--yes"]);
        std::fs::rename(s.path("lake"), s.path("moved")).unwrap();
        s.run("sync --source moved", 2)
            .says(&["no settings file was read", "--yes"]);
        assert!(shows_nothing_hidden(s));
    });
}

#[test]
fn status_with_only_a_target_shows_every_profile() {
    on_each_new_database(|s| {
        purged(s);
        s.sync();
        let (other, u) = (
            crate::support::Lake {
                root: s.path("other"),
            },
            Table::new("u", &["name:string"]),
        );
        other.add(1, &u, &[u.upsert(1, 1, &["a"])]);
        s.configure("");
        s.run("sync --source other --schema crm", 0);
        without_file(s);
        s.env.retain(|name, _| name == "TIDEMARK_TARGET");
        let status = s.run("status --json", 1).json();
        let tables = status["tables"].as_array().unwrap().iter();
        let mut names = Vec::from_iter(tables.map(|table| table["name"].as_str().unwrap()));
        names.sort_unstable();
        assert_eq!(names, ["crm.u", "currency", "t"]);
    });
}

#[test]
fn remembered_settings_that_cannot_be_read_are_an_error() {
    on_each_target(|s| {
        purged(s);
        s.query(&format!(
            "UPDATE {{rep}}marks SET content = 'torn' WHERE name LIKE 'settings%' AND schema_key = '{}'",
            s.schema
        ));
        without_file(s);
        s.run("sync", 1).says(&["cannot be read", "settings file"]);
        s.configure(SETTINGS);
        s.sync_with_consent();
        without_file(s);
        s.sync();
        assert!(shows_nothing_hidden(s));
    });
}

#[test]
fn function_app_stops_the_tables_that_need_consent_and_goes_on_with_the_others() {
    on_each_target(|s| {
        purged(s);
        s.configure(SETTINGS.replace("['salary']", "['salary', 'qty']"));
        let host = Host::start(s);
        host.send("POST /sync_timer", timer().to_string().as_bytes());
        let stopped = s.state("t");
        assert_eq!(
            [&stopped["state"], &s.state("currency")["state"]],
            ["stopped", "ok"]
        );
        assert!(stopped["remedy"].contains("`tidemark sync --yes`"));
        assert_eq!((s.rows("t").len(), s.rows("currency").len()), (4, 4));
        s.run("sync --yes", 0);
        host.tick();
        assert_eq!(s.state("t")["error_kind"], "quarantined");
    });
}

#[test]
fn function_app_without_its_file_copies_nothing_that_the_file_hid() {
    on_each_target(|s| {
        purged(s);
        without_file(s);
        let (held, host) = (holdings(s), Host::start(s));
        for _ in 0..2 {
            host.send("POST /sync_timer", timer().to_string().as_bytes());
        }
        assert_eq!(holdings(s), held);
        assert_eq!(s.state("t")["state"], "stopped");
        s.sync();
        assert!(shows_nothing_hidden(s) && s.state("t")["error_kind"] == "quarantined");
    });
}

#[test]
fn status_says_that_a_sync_would_be_refused() {
    on_each_target(|s| {
        purged(s);
        s.configure(SETTINGS.replace("history = true", ""));
        s.run("status", 1)
            .says(&["stopped", "consent is needed", "5 versions"]);
    });
}

#[test]
fn new_mask_that_cannot_be_remembered_yet_keeps_a_sync_without_a_file_from_copying() {
    on_each_target(|s| {
        let [a, b, c] = ["a", "b", "c"].map(|name| Table::new(name, &["name:string"]));
        let rows = [a.upsert(1, 1, &["secret"])];
        let masks = "[mask]\nname = 'null'";
        export(s, 1, &[(&a, &rows), (&c, &rows)]);
        s.configure("");
        s.sync();
        export(s, 2, &[(&a, &[]), (&b, &rows), (&c, &[])]);
        s.configure(masks);
        s.run("sync --table a --yes", 0);
        std::fs::remove_file(s.path("tidemark.toml")).unwrap();
        s.run("sync --table b", 2).says(&["what later ones hide"]);
        assert!(!s.has_table("b"));

        s.configure(masks);
        s.sync_with_consent();
        std::fs::remove_file(s.path("tidemark.toml")).unwrap();
        s.sync();
        assert!(
            s.query("SELECT Id FROM {s}b WHERE name IS NOT NULL")
                .is_empty()
        );
        assert_eq!(s.rows("b").len(), 1);
    });
}

#[test]
fn consent_for_all_tables_lets_flags_be_remembered_again() {
    let s = Scene::sqlite();
    let [a, b] = ["a", "b"].map(|name| Table::new(name, &["dataareaid:string"]));
    let rows = [a.upsert(1, 1, &["demo"]), a.upsert(2, 1, &["usmf"])];
    export(&s, 1, &[(&a, &rows), (&b, &rows)]);
    s.sync();
    s.run("sync --table a --companies demo --yes", 0);
    s.run("status", 1).says(&["what later ones hide"]);
    s.run("sync --companies demo --yes", 0);
    s.sync();
    assert_eq!(s.rows("b").len(), 1);
}
