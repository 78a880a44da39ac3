//! A group's tables stand at the same folder, or the group says that it is not whole.

use std::process::Stdio;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::{GROUP, counts, group, order, tables};
use crate::handler::host::{Host, message};
use crate::support::{Scene, folder, lake, on_each_target};
use crate::views::export;

/// In one statement: whether the group is whole, and whether each order then has all its lines.
fn poll(s: &Scene, lines: u64) -> bool {
    let sql = format!(
        "SELECT is_whole, (SELECT COUNT(*) FROM {{s}}head) AS heads, (SELECT COUNT(*) FROM {{s}}line) AS lines \
         FROM {{rep}}groups WHERE schema_name = '{}'",
        s.schema
    );
    let seen = s.query(&sql).remove(0);
    let is_whole = seen["is_whole"] == "1";
    let count = |name: &str| seen[name].parse::<u64>().unwrap();
    assert!(
        !is_whole || count("heads") * lines == count("lines"),
        "{seen:?}"
    );
    is_whole
}

#[test]
fn reader_sees_one_folder_while_syncs_race_and_are_killed() {
    on_each_target(|s| {
        let mut rng = Rng::with_seed(7);
        s.configure(GROUP);
        order(s, 1, 4);
        s.sync();
        let mut whole_polls = 0;
        for round in 0..8 {
            for at in 0..3 {
                order(s, 2 + 3 * round + at, 4);
            }
            // All three folders fit, one folder fits, and not even one does.
            let batch_rows = ["100", "5", "2"][round as usize % 3];
            let start = |only: &[&str]| {
                let mut command = s.command(&["sync", "--batch-rows", batch_rows]);
                command
                    .args(only)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap()
            };
            let runs = [start(&[]), start(&["--table", "line"])];
            let end = Instant::now() + Duration::from_millis(rng.u64(50..400));
            while Instant::now() < end {
                whole_polls += usize::from(poll(s, 4));
            }
            for mut run in runs {
                run.kill().unwrap();
                run.wait().unwrap();
            }
        }
        assert!(whole_polls > 0 && (0..20).any(|_| !s.sync().said.contains("held")));
        assert!(poll(s, 4) && counts(s) == [25, 100, 25]);
    });
}

#[test]
fn backlog_passes_folder_by_folder_and_a_huge_folder_in_batches() {
    on_each_target(|s| {
        s.configure(GROUP);
        order(s, 1, 4);
        s.sync();
        order(s, 2, 4);
        order(s, 3, 4);
        s.run("sync --table head --batch-rows 5 --time-budget 0", 0);
        assert!(poll(s, 4) && counts(s) == [2, 8, 1]);
        s.run("sync --table head --batch-rows 2 --time-budget 0", 0);
        assert!(!poll(s, 4));
        s.run("status", 0).says(&["Group sales: not whole"]);
        s.run("sync --batch-rows 2", 0);
        assert!(poll(s, 4) && counts(s) == [3, 12, 3]);
        let through = lake::stored_time(4 * 900);
        assert_eq!(group(s)["complete_through_utc"], through);
    });
}

#[test]
fn others_wait_at_the_folder_at_which_one_table_stops() {
    on_each_target(|s| {
        s.configure(GROUP);
        order(s, 1, 2);
        s.sync();
        (2..5).for_each(|folder| order(s, folder, 2));
        let path = format!("{}/line/1.csv", folder(3));
        let sound = std::fs::read_to_string(s.lake.root.join(&path)).unwrap();
        s.lake.write(&path, format!("{sound}too,few\r\n"));
        for _ in 0..2 {
            s.run("sync", 1).says(&["waits for `line`"]);
            assert!(poll(s, 2) && counts(s) == [2, 4, 4]);
            assert_eq!(
                [&s.state("head")["state"], &s.state("line")["state"]],
                ["waiting", "stopped"]
            );
        }
        s.run("status --html page.html", 1)
            .says(&["Group sales: whole", "it waits: `line` is stopped"]);
        assert!(
            std::fs::read_to_string(s.path("page.html"))
                .unwrap()
                .contains("Group sales")
        );
        s.lake.write(&path, sound);
        s.sync();
        assert!(poll(s, 2) && counts(s) == [4, 8, 4] && s.state("head")["state"] == "ok");
    });
}

#[test]
fn quiet_table_keeps_pace_and_a_reload_or_a_new_member_ends_wholeness_until_the_next_sync() {
    on_each_target(|s| {
        let [head, line, other] = tables();
        order(s, 1, 1);
        s.sync();
        s.configure(GROUP);
        s.sync();
        assert_eq!(group(s)["is_whole"], "1");
        export(
            s,
            2,
            &[
                (&head, &[head.upsert(7, 1, &["x"])]),
                (&line, &[]),
                (&other, &[]),
            ],
        );
        s.run("sync", 1);
        assert_eq!(
            [&group(s)["is_whole"], &group(s)["quarantined"]],
            ["1", "1"]
        );
        assert_eq!(group(s)["complete_through_utc"], lake::stored_time(3 * 900));
        assert_eq!(s.run("sync --json", 0).json()["tables"][0]["batches"], 0);

        s.run("reload line --detach", 0);
        assert_eq!(group(s)["is_whole"], "0");
        s.configure("[group.sales]\ntables = ['*']");
        s.sync();
        assert_eq!(group(s)["is_whole"], "1");
        s.configure("");
        s.sync();
        assert!(
            s.query(&format!(
                "SELECT * FROM {{rep}}groups WHERE schema_name = '{}'",
                s.schema
            ))
            .is_empty()
        );
    });
}

#[test]
fn group_is_one_queue_message() {
    let s = Scene::sqlite();
    s.configure(format!("fan_out = true\n{GROUP}"));
    order(&s, 1, 2);
    let host = Host::start(&s);
    let queued = host.tick().queued();
    assert_eq!(queued, [r#"{"table":"head"}"#, r#"{"table":"other"}"#]);
    assert!(
        host.invoke("sync_table", &message(&queued[0]), 200)
            .queued()
            .is_empty()
    );
    assert!(poll(&s, 2) && !s.has_table("other"));
    assert_eq!(host.tick().queued(), queued[1..]);
}

#[test]
fn group_on_a_source_without_folders_is_whole_when_each_table_is_at_its_end() {
    let mut s = Scene::sqlite();
    let org = crate::dataverse::accounts(&mut s, 3);
    s.configure("[group.g]\ntables = ['account']");
    s.run("sync --batch-rows 1 --time-budget 0", 0);
    assert_eq!(group(&s)["is_whole"], "0");
    s.run("sync --batch-rows 1", 0);
    org.name(4, "new");
    s.sync();
    assert!(group(&s)["is_whole"] == "1" && s.rows("account").len() == 4);
}

#[test]
fn table_is_in_one_group_at_most_and_a_missing_one_holds_its_group() {
    let s = Scene::sqlite();
    order(&s, 1, 1);
    s.configure(format!("{GROUP}\n[group.more]\ntables = ['l*']"));
    s.run("sync", 2).says(&["one group at most"]);
    s.configure(format!("tables = ['head']\n{GROUP}"));
    s.run("sync", 2).says(&["not selected"]);
    s.configure("[group.sales]\ntables = ['head', 'lines']");
    s.run("sync", 1).says(&["Did you mean `line`?"]);
    assert!(group(&s)["is_whole"] == "0" && s.rows("head").is_empty());
}
