//! Breaks something for each kind of error in `docs/reference/health.md`, and then does what the remedy says.
//!
//! The kinds that end in a reload are in `reload`, and floods and misaligned rows in `quarantine`.

use std::net::TcpListener;

use serde_json::Value;

use super::{abc, first_table, follow_remedy};
use crate::support::blobs::Blobs;
use crate::support::lake::model;
use crate::support::{Scene, Table, folder, key, on_each_target};

/// Runs a command that must fail with this kind of error, the run's or the first table's.
#[track_caller]
fn fails(s: &Scene, line: &str, kind: &str) -> Value {
    let report = s
        .run(
            &format!("{line} --json"),
            if kind == "settings" { 2 } else { 1 },
        )
        .json();
    let error = if report["error"].is_null() {
        &report["tables"][0]["error"]
    } else {
        &report["error"]
    };
    assert_eq!(error["kind"], kind, "{report:#}");
    error.clone()
}

#[track_caller]
fn recovers(s: &Scene, names: &[&str]) {
    s.sync();
    assert_eq!(s.live("t", "name"), names);
    assert_eq!(s.state("t")["state"], "ok");
}

/// Writes a folder and syncs nothing.
fn one_row(s: &Scene, t: &Table) {
    s.lake.add(1, t, &[t.upsert(1, 1, &["a"])]);
}

#[test]
fn manual_has_a_row_for_each_kind_that_reaches_a_user() {
    let (source, manual) = (
        include_str!("../../../src/error.rs"),
        include_str!("../../../docs/reference/health.md"),
    );
    let variants = source
        .lines()
        .skip_while(|line| *line != "pub enum Kind {")
        .skip(1)
        .take_while(|line| *line != "}");
    let kinds: Vec<_> = variants
        .filter_map(|line| line.trim().strip_suffix(','))
        .map(str::to_lowercase)
        // These are always answered inside the engine.
        .filter(|kind| !["cancelled", "conflict", "waiting"].contains(&kind.as_str()))
        .collect();
    let (_, errors) = manual.split_once("## Errors").unwrap();
    let first_cells = errors.lines().filter_map(|row| row.split('|').nth(1));
    let listed = String::from_iter(first_cells).replace('_', "");
    assert!(kinds.len() > 15);
    for kind in kinds {
        assert!(listed.contains(&format!("`{kind}`")), "{kind}");
    }
}

#[test]
fn settings_error_is_mended_by_the_key_that_it_suggests() {
    on_each_target(|s| {
        one_row(s, &Table::plain());
        s.configure("delete_mod = 'hard'");
        assert!(
            fails(s, "sync", "settings")
                .to_string()
                .contains("`delete_mode`")
        );
        s.configure("delete_mode = 'hard'");
        recovers(s, &["a"]);
    });
}

#[test]
fn storage_that_refuses_is_missing_or_is_down_needs_only_a_sync_once_it_answers() {
    on_each_target(|s| {
        one_row(s, &Table::plain());
        let blobs = Blobs::serve(&s.lake.root);
        s.set("TIDEMARK_SOURCE", blobs.url());
        s.set("TIDEMARK_MAX_LAG", "none");
        for (status, kind) in [(403, "access"), (400, "source"), (503, "unreachable")] {
            blobs.traffic.lock().unwrap().hook = Some(Box::new(move |_, _| Some(status)));
            fails(s, "sync --time-budget 0", kind);
        }
        blobs.traffic.lock().unwrap().hook = None;
        recovers(s, &["a"]);
    });
}

#[test]
fn target_that_cannot_be_opened_is_mended_by_its_address() {
    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = hangs_up.local_addr().unwrap().port();
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    on_each_target(|s| {
        one_row(s, &Table::plain());
        let right = s.env["TIDEMARK_TARGET"].clone();
        if s.is_sql_server() {
            s.set(
                "TIDEMARK_TARGET",
                format!("Server=tcp:127.0.0.1,{port};Database=d;User ID=u;Password=p"),
            );
            fails(s, "sync --time-budget 0", "unreachable");
            let rest: Vec<_> = right
                .split(';')
                .filter(|pair| !pair.to_lowercase().starts_with("database"))
                .collect();
            s.set(
                "TIDEMARK_TARGET",
                format!("Database=not_there;{}", rest.join(";")),
            );
        } else {
            s.set("TIDEMARK_TARGET", "sqlite:not_there/x.db");
        }
        s.run("sync --time-budget 0", 1).says(&["not_there"]);
        s.set("TIDEMARK_TARGET", right);
        recovers(s, &["a"]);
    });
}

#[test]
fn changelog_that_names_no_folder_is_mended_by_restoring_it() {
    on_each_target(|s| {
        one_row(s, &Table::plain());
        s.lake.write("Changelog/changelog.info", "notes");
        fails(s, "sync --time-budget 0", "source");
        s.lake.open(2);
        recovers(s, &["a"]);
    });
}

#[test]
fn folder_without_a_model_is_mended_by_copying_one_in() {
    on_each_target(|s| {
        let (t, path) = (Table::plain(), format!("{}/model.json", folder(1)));
        one_row(s, &t);
        s.lake.remove(&path);
        fails(s, "sync", "model");
        s.lake.write(&path, model(&[&t]));
        recovers(s, &["a"]);
    });
}

#[test]
fn record_beyond_a_limit_is_mended_in_its_file() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake.add(1, &t, &["x,".repeat(600_000)]);
        fails(s, "sync", "limit");
        one_row(s, &t);
        recovers(s, &["a"]);
    });
}

#[test]
fn name_that_is_taken_or_misspelt_is_mended_by_freeing_or_correcting_it() {
    on_each_target(|s| {
        one_row(s, &Table::plain());
        if s.is_sql_server() {
            s.query(&format!("CREATE SCHEMA {}", s.schema));
        }
        s.query("CREATE TABLE {s}t (mine int)");
        fails(s, "sync", "name");
        s.query("DROP TABLE {s}t");
        s.configure("[table.t]\ncolumns = ['nmae']");
        assert!(
            fails(s, "sync", "name")
                .to_string()
                .contains("Did you mean `name`")
        );
        s.configure("[table.t]\ncolumns = ['name']");
        recovers(s, &["a"]);
    });
}

#[test]
fn changed_type_is_mended_by_the_setting_that_the_remedy_quotes() {
    on_each_target(|s| {
        let [before, after] =
            ["name:int64", "name:string"].map(|column| Table::new("t", &[column]));
        s.lake.add(1, &before, &[before.upsert(1, 1, &["1"])]);
        s.sync();
        s.lake.add(2, &after, &[after.upsert(2, 1, &["2"])]);
        let error = fails(s, "sync", "schema");
        s.configure(format!(
            "[table.t]\n{}",
            error["remedy"].as_str().unwrap().split('`').nth(1).unwrap()
        ));
        recovers(s, &["1", "2"]);
    });
}

#[test]
fn table_that_is_too_wide_is_mended_by_choosing_columns() {
    on_each_target(|s| {
        let more: Vec<_> = (0..2000).map(|n| format!("c{n}:boolean")).collect();
        let columns: Vec<_> = ["name:string"]
            .into_iter()
            .chain(more.iter().map(String::as_str))
            .collect();
        one_row(s, &Table::new("t", &columns));
        fails(s, "sync", "too_wide");
        s.configure("[table.t]\ncolumns = ['name']");
        recovers(s, &["a"]);
    });
}

#[test]
fn table_that_is_not_ready_is_mended_by_a_sync() {
    on_each_target(|s| {
        one_row(s, &Table::plain());
        follow_remedy(s, &fails(s, "verify", "not_ready"));
        follow_remedy(s, &fails(s, "verify --delete-mode hard", "not_ready"));
        assert_eq!(first_table(s, "verify", 0)["rows"], 1);
    });
}

#[test]
fn edited_state_is_mended_by_undoing_the_edit() {
    on_each_target(|s| {
        abc(s);
        let ours = format!("WHERE schema_name = '{}'", s.schema);
        let details = s
            .query(&format!("SELECT details FROM {{rep}}tables {ours}"))
            .remove(0);
        s.query(&format!(
            "UPDATE {{rep}}tables SET details = 'edited' {ours}"
        ));
        fails(s, "sync", "format");
        s.query(&format!(
            "UPDATE {{rep}}tables SET details = '{}' {ours}",
            details["details"]
        ));
        recovers(s, &["a", "b", "c"]);
    });
}

#[test]
fn unique_index_that_blocks_a_row_is_mended_by_dropping_it() {
    on_each_target(|s| {
        let t = abc(s);
        s.query("CREATE UNIQUE INDEX mine ON {s}t (name)");
        s.lake.add(2, &t, &[t.upsert(4, 1, &["a"])]);
        fails(s, "sync", "database");
        s.query(if s.is_sql_server() {
            "DROP INDEX mine ON {s}t"
        } else {
            "DROP INDEX mine"
        });
        recovers(s, &["a", "b", "c", "a"]);
    });
}

#[test]
fn name_that_sql_cannot_hold_is_mended_by_leaving_it_out() {
    on_each_target(|s| {
        let long = "c".repeat(129);
        one_row(s, &Table::plain().with(&format!("{long}:int64")));
        fails(s, "sync", "name");
        s.configure(format!("[table.t]\nexclude_columns = ['{long}']"));
        recovers(s, &["a"]);
    });
}

#[test]
fn command_that_meets_another_on_its_table_needs_only_to_be_run_again() {
    meet_another_command(&mut Scene::sqlite());
}

#[test]
#[ignore = "needs a live SQL Server"]
fn command_that_waits_a_minute_for_its_table_needs_only_to_be_run_again() {
    meet_another_command(&mut Scene::sql_server());
}

fn meet_another_command(s: &mut Scene) {
    let blobs = Blobs::serve(&s.lake.root);
    s.set("TIDEMARK_SOURCE", blobs.url());
    abc(s);
    let (mut erase, (tell, told)) = (
        s.command(&["erase", "t", &key(1), "--json"]),
        std::sync::mpsc::channel(),
    );
    blobs.traffic.lock().unwrap().hook = Some(Box::new(move |_, request| {
        if request.contains("2026.csv") {
            tell.send(
                tokio::task::block_in_place(|| erase.output())
                    .unwrap()
                    .stdout,
            )
            .unwrap();
        }
        None
    }));
    if s.is_sql_server() {
        s.run("verify --repair", 0);
        assert_eq!(
            serde_json::from_slice::<Value>(&told.recv().unwrap()).unwrap()["error"]["kind"],
            "held"
        );
    }
    // Without `--repair` it holds up nobody, and takes another run's change for no difference.
    s.run("verify", 0);
    assert_eq!(
        serde_json::from_slice::<Value>(&told.recv().unwrap()).unwrap()["had_row"],
        true
    );
    blobs.traffic.lock().unwrap().hook = None;
    s.run(&format!("erase t {}", key(1)), 0);
    assert_eq!(first_table(s, "verify", 0)["rows"], 2);
}
