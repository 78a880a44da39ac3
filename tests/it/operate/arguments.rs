//! Every command takes names and patterns, with and without `--table`, and tells one cause once.

use crate::support::{Scene, Table, folder, on_each_target};

fn four_tables(s: &Scene, n: u32) {
    let names = ["custtable", "custtrans", "vendtable", "vendtrans"];
    let tables = names.map(|name| Table::new(name, &["recid:int64"]).exported(Some(1000)));
    let row = [tables[0].row(
        "0000286b-0000-0000-1007-000010000000",
        Some(n.into()),
        0,
        Some(&["68719478544"]),
    )];
    let paths = names.map(|name| format!("{name}/1.csv"));
    s.lake.folder(
        n,
        &tables.each_ref(),
        &paths.each_ref().map(|path| (&**path, &row[..])),
    );
}

#[test]
fn commands_take_names_and_patterns_both_ways() {
    let s = Scene::sqlite();
    four_tables(&s, 1);
    s.sync();
    let mut n = 1;
    for command in ["plan", "sync", "status", "verify", "reload", "tables"] {
        for arguments in [
            "cust*",
            "--table CUST*",
            "custtable custtrans",
            "custtable --table custtrans",
        ] {
            n += 1;
            four_tables(&s, n);
            let printed = s.run(&format!("{command} {arguments} --json"), 0).json();
            let tables = printed["tables"].as_array().unwrap().iter();
            let names: Vec<_> = tables.map(|it| it["name"].as_str().unwrap()).collect();
            assert_eq!(names, ["custtable", "custtrans"], "{command} {arguments}");
        }
        s.run(&format!("{command} none*"), 2)
            .says(&["`none*` matches no table"]);
    }
    s.run("doctor cust*", 0);
    s.run("quarantine list cust*", 0);
    s.run("quarantine replay --table cust*", 0);
    s.run("changes --table custta*", 0).says(&["68719478544"]);
    s.run("forget cust* --drop --yes", 2)
        .says(&["takes one table"]);
    s.run("forget --table custtrans --drop --yes", 0);
    assert!(s.has_table("custtable") && !s.has_table("custtrans"));
}

#[test]
fn erase_takes_a_recid() {
    on_each_target(|s| {
        four_tables(s, 1);
        s.sync();
        s.run("erase custtrans 68719478545", 2).says(&["never had"]);
        s.run("erase custtrans 68719478544", 0);
        s.run("erase --table custtable 68719478544", 0);
        let counts = ["custtrans", "custtable", "vendtrans"].map(|table| s.rows(table).len());
        assert_eq!(counts, [0, 0, 1]);
    });
}

#[test]
fn erase_by_recid_reaches_a_record_that_is_only_in_the_quarantine() {
    let (s, t) = (
        Scene::sqlite(),
        Table::new("t", &["recid:int64", "n:int64"]),
    );
    let bad = |id| t.row(id, Some(1), 0, Some(&["68719478544", "private"]));
    s.lake.add(
        1,
        &t,
        &[bad("0000286b-0000-0000-1007-000010000000"), bad("no guid")],
    );
    s.run("sync", 1);
    s.run("erase t 68719478544", 0);
    assert!(
        !s.run("quarantine list --json", 0)
            .says(&["\"id\""])
            .said
            .contains("private")
    );
}

#[test]
fn first_load_from_a_purged_lake_tells_its_cause_once() {
    let s = Scene::sqlite();
    four_tables(&s, 9);
    let said = s
        .run("sync", 1)
        .says(&["and 1 more", "reload TABLE"])
        .said
        .clone();
    assert_eq!(
        [
            said.matches("warning:").count(),
            said.matches("error:").count()
        ],
        [1, 1],
        "{said}"
    );
}

#[test]
fn doctor_says_when_it_cannot_know_that_a_table_is_whole_and_when_first_files_are_gone() {
    let (s, t) = (Scene::sqlite(), Table::plain());
    s.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
    s.run("doctor", 0)
        .says(&["nothing shows whether the first folders are there"]);
    s.lake.name_files(
        &format!("{}/model.json", folder(1)),
        &[&format!("{}/t/gone.csv", folder(1))],
    );
    s.run("doctor", 0).says(&["gone.csv, which is not there"]);
}

#[test]
fn status_of_one_profile_leaves_out_the_tables_of_another_in_its_schema() {
    let (s, mut other, t) = (Scene::sqlite(), Scene::sqlite(), Table::plain());
    other.lake.root = other.path("other");
    four_tables(&s, 1);

    other.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
    s.sync();
    s.run(&format!("sync --source {}", other.lake.root.display()), 0);
    assert_eq!(
        s.run("status --json", 0).json()["tables"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
    assert_eq!(s.state("custtable")["state"], "ok");
}
