//! Each kind of gap, at any point of a table's life: every reader is told, and the remedy ends it.

use fastrand::Rng;
use serde_json::json;

use super::{assert_well, status_of, t_and_u};
use crate::support::lake::lines;
use crate::support::{Scene, Table, folder, key, on_each_target, rounds};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Damage {
    LostFolder,
    LostFile,
    NewExport,
    FailedExport,
    DroppedTable,
    DeleteInTheSecondOfAnInsert,
    SecondDeleteWithoutVersion,
}

/// The tables `t` and `u` in one group, whose `after_sync` counts its runs.
struct Profile<'s> {
    s: &'s Scene,
    t: Table,
    u: Table,
    open: u32,
}

impl Profile<'_> {
    /// Closes a folder with these rows of `t`, and a new row of `u`.
    fn publish(&mut self, rows: &[String]) {
        let other = [self.u.upsert(self.open.into(), 1, &["u"])];
        let files = [("u/1.csv", &other[..]), ("t/1.csv", rows)];
        self.s.lake.folder(
            self.open,
            &[&self.t, &self.u],
            &files[..if rows.is_empty() { 1 } else { 2 }],
        );
        self.open += 1;
    }

    fn pass(&mut self, folders: u32) {
        for _ in 0..folders {
            let row = self.t.upsert(100 + u64::from(self.open), 1, &["x"]);
            self.publish(&[row]);
        }
    }

    fn suffer(&mut self, damage: Damage) {
        let (s, t, n) = (self.s, self.t.clone(), self.open);
        let at = 900 * i64::from(n);
        let (insert, delete) = (
            |at| t.row(&key(1), Some(9), at, Some(&["anew"])),
            |at| t.row(&key(1), None, at, None),
        );
        match damage {
            Damage::LostFolder => {
                self.publish(&[t.delete(1, 9)]);
                s.lake.remove(&folder(n));
            }
            Damage::LostFile => {
                self.publish(&[]);
                s.lake.name_files(
                    &format!("{}/model.json", folder(n)),
                    &[&format!("{}/t/1.csv", folder(n))],
                );
            }
            Damage::NewExport | Damage::FailedExport => {
                self.t = match damage {
                    Damage::NewExport => t.exported(Some(at + 100)),
                    _ => crate::exports::in_state(&t, "CompletedWithFailures"),
                };
                self.publish(&[t.upsert(2, 1, &["b"])]);
            }
            Damage::DroppedTable => drop(s.query("DROP TABLE {s}t")),
            Damage::DeleteInTheSecondOfAnInsert => self.publish(&[insert(at), delete(at)]),
            Damage::SecondDeleteWithoutVersion => {
                self.publish(&[delete(at), insert(at + 1), delete(at + 2)])
            }
        }
    }

    fn runs_of_after_sync(&self) -> usize {
        let sql = format!(
            "SELECT 1 AS n FROM {{rep}}group_runs WHERE schema_key = '{}'",
            self.s.schema
        );
        self.s.query(&sql).len()
    }

    fn is_whole(&self) -> bool {
        let sql = format!(
            "SELECT is_whole FROM {{rep}}groups WHERE schema_name = '{}'",
            self.s.schema
        );
        self.s.query(&sql)[0]["is_whole"] == "1"
    }
}

fn gaps_in_the_view(s: &Scene) -> Vec<[String; 2]> {
    let sql = format!(
        "SELECT * FROM {{rep}}gaps WHERE schema_name = '{}' AND table_name = 't'",
        s.schema
    );
    let gap = |row: crate::support::db::Row| ["kind", "accepted"].map(|name| row[name].clone());
    s.query(&sql).into_iter().map(gap).collect()
}

fn play(s: &Scene, (damage, kind, has_wrong_rows): (Damage, &str, bool), rng: &mut Rng) {
    let [t, u] = t_and_u().map(|table| table.exported(Some(1000)));
    s.configure(format!(
        "on_reexport = 'attention'\nbatch_rows = {}\nhistory = {}\n[group.g]\ntables = ['t', 'u']\nafter_sync = 'SELECT 1'",
        rng.choice([1, 2, 100]).unwrap(),
        rng.bool()
    ));
    let mut profile = Profile { s, t, u, open: 1 };
    profile.publish(&[
        profile.t.upsert(1, 1, &["a"]),
        profile.t.upsert(2, 1, &["b"]),
    ]);
    profile.pass(rng.u32(..3));
    s.sync();
    s.run("changes t --consumer old --ack", 0);
    let runs = profile.runs_of_after_sync();

    profile.suffer(damage);
    profile.pass(rng.u32(1..3));
    for _ in 0..rng.u32(1..3) {
        s.run("sync", 1);
    }
    let table = status_of(s, "t", 1);
    assert_eq!(
        (&table["gaps"][0]["kind"], &table["gaps"][0]["accepted"]),
        (&json!(kind), &json!(false)),
        "{damage:?}"
    );
    assert_eq!(gaps_in_the_view(s)[0], [kind, "0"], "{damage:?}");
    assert!(
        ["attention", "stopped"].contains(&&*s.state("t")["state"]),
        "{damage:?}"
    );
    assert_eq!(profile.is_whole(), !has_wrong_rows, "{damage:?}");
    assert_eq!(
        profile.runs_of_after_sync() == runs,
        has_wrong_rows,
        "{damage:?}"
    );
    s.run("changes t --consumer new", has_wrong_rows.into());
    s.run(
        "changes t --consumer old --kind snapshot",
        has_wrong_rows.into(),
    );

    // No plain reload passes for the remedy of rows that are gone for good.
    if matches!(damage, Damage::LostFolder | Damage::LostFile) {
        s.run("reload t", 1);
        assert_eq!(gaps_in_the_view(s)[0], [kind, "0"], "{damage:?}");
    }
    let from = folder(profile.open);
    if damage != Damage::NewExport && rng.bool() {
        s.run("reload --all --force", 0);
        assert!(
            gaps_in_the_view(s)
                .iter()
                .all(|[_, accepted]| accepted == "1"),
            "{damage:?}"
        );
    } else {
        let ended = Some(900 * i64::from(profile.open) + 100);
        (profile.t, profile.u) = (profile.t.exported(ended), profile.u.exported(ended));
        profile.publish(&[profile.t.upsert(2, 1, &["b"])]);
        s.run(&format!("reload --all --from {from} --yes"), 0);
        assert_eq!(
            (gaps_in_the_view(s).len(), s.live("t", "name")),
            (0, vec!["b".into()]),
            "{damage:?}"
        );
    }
    profile.pass(1);
    s.sync();
    assert_well(s, "t");
    assert!(
        profile.is_whole() && profile.runs_of_after_sync() > runs,
        "{damage:?}"
    );
    s.run("changes t --consumer new", 0);
    s.run(
        "changes t --consumer old",
        (damage == Damage::DroppedTable).into(),
    );
}

#[test]
fn every_reader_is_told_of_a_gap_until_it_ends_or_is_accepted() {
    let cases = [
        (Damage::LostFolder, "lost_file", true),
        (Damage::LostFile, "lost_file", true),
        (Damage::NewExport, "new_export", true),
        (Damage::FailedExport, "failed_export", true),
        (Damage::DroppedTable, "changed_by_hand", true),
        (
            Damage::DeleteInTheSecondOfAnInsert,
            "doubtful_delete",
            false,
        ),
        (Damage::SecondDeleteWithoutVersion, "doubtful_delete", false),
    ];
    for seed in 0..rounds("TIDEMARK_TEST_GAPS", 21) {
        let case = cases[seed as usize % cases.len()];
        on_each_target(|s| play(s, case, &mut Rng::with_seed(seed)));
    }
}

#[test]
fn lost_folder_that_is_restored_is_read_by_a_reload() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake
            .add(1, &t, &[t.upsert(1, 1, &["a"]), t.upsert(2, 1, &["b"])]);
        s.sync();
        s.lake.add(3, &t, &[t.upsert(3, 1, &["c"])]);
        s.lake.remove(&folder(2));
        s.run("sync", 1).says(&[&folder(2), "Restore it"]);
        s.lake.add(2, &t, &[t.delete(1, 2)]);
        s.lake.open(4);
        s.run("reload t", 0);
        assert_eq!(s.live("t", "name"), ["b", "c"]);
        assert_well(s, "t");
    });
}

#[test]
fn file_that_lands_in_the_last_closed_folder_is_read() {
    // Idle ticks before the file lands, whether the table had a file there, and whether a folder follows.
    for (idle_ticks, had_file, has_next) in [
        (0, true, false),
        (0, false, false),
        (0, true, true),
        (2, true, false),
        (2, false, true),
    ] {
        on_each_target(|s| {
            let t = Table::plain();
            s.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
            s.sync();
            let own = [("t/1.csv", &[t.upsert(1, 2, &["a"])][..])];
            s.lake.folder(2, &[&t], &own[..had_file.into()]);
            (0..=idle_ticks).for_each(|_| drop(s.sync()));
            s.lake.write(
                &format!("{}/t/2.csv", folder(2)),
                lines(&[t.upsert(2, 1, &["late"])]),
            );
            if has_next {
                s.lake.folder(3, &[&t], &[]);
            }
            assert_eq!(
                s.run("status --json", 0).json()["purgeable_before"],
                folder(2)
            );
            s.sync();
            assert_eq!(s.live("t", "name"), ["a", "late"]);
            s.run("reload t", 0);
            assert_well(s, "t");
        });
    }
}

#[test]
fn record_that_is_created_and_deleted_in_one_second_is_no_doubt_and_a_newer_change_ends_one() {
    on_each_target(|s| {
        let t = Table::plain();
        let (insert, delete) = (
            |n, version| t.row(&key(n), Some(version), 5, Some(&["x"])),
            |n| t.row(&key(n), None, 5, None),
        );
        s.lake
            .add(1, &t, &[t.upsert(1, 1, &["a"]), insert(2, 2), delete(2)]);
        s.sync();
        s.lake.add(2, &t, &[insert(2, 2)]);
        s.sync();
        s.lake.add(3, &t, &[insert(1, 3), delete(1)]);
        assert!(!s.run("sync", 1).said.contains(&key(1)));
        s.run("status", 1).says(&[&key(1)]);
        s.lake
            .add(4, &t, &[t.row(&key(1), Some(4), 9, Some(&["saved"]))]);
        s.sync();
        assert_well(s, "t");
    });
}

/// The table `t` with four rows, on a lake whose first folder is purged. Folder 3 is open.
fn four_rows_on_a_purged_lake(s: &Scene) -> Table {
    let t = Table::new("t", &["n:int64"]).exported(Some(1000));
    s.lake
        .add(1, &t, &[1, 2, 3, 4].map(|n| t.upsert(n, 1, &["1"])));
    s.lake.folder(2, &[&t], &[]);
    s.sync();
    s.lake.remove(&folder(1));
    t
}

#[test]
fn new_export_whose_first_folder_is_lost_deletes_nothing() {
    on_each_target(|s| {
        let t = four_rows_on_a_purged_lake(s);
        let (running, row) = (t.exported(None), |n| t.upsert(n, 1, &["1"]));
        s.lake.add(4, &running, &[row(2), row(3)]);
        s.lake.add(5, &t.exported(Some(4600)), &[row(4)]);
        s.lake.remove(&folder(3));
        s.run("sync", 1).says(&[&folder(3)]);
        assert_eq!(s.live("t", "n").len(), 4);
        s.lake.add(3, &running, &[row(1)]);
        s.lake.open(6);
        s.run("reload t", 1).says(&["earlier folder"]);
        s.run(&format!("reload t --from {}", folder(3)), 0);
        assert_eq!(s.live("t", "n").len(), 4);
        assert_well(s, "t");
    });
}

#[test]
fn lost_folder_that_is_restored_on_a_purged_lake_ends_its_gap() {
    on_each_target(|s| {
        let t = four_rows_on_a_purged_lake(s);
        s.lake.add(4, &t, &[t.upsert(2, 2, &["2"])]);
        s.lake.remove(&folder(3));
        s.run("sync", 1);
        s.lake.add(3, &t, &[t.delete(1, 2)]);
        s.lake.open(5);
        s.run("reload t --force", 0);
        assert_eq!(
            (s.live("t", "n").concat(), gaps_in_the_view(s).len()),
            ("211".into(), 0)
        );
    });
}

#[test]
fn sync_that_ends_a_forced_read_accepts_no_gap_that_the_table_did_not_have() {
    on_each_target(|s| {
        let t = four_rows_on_a_purged_lake(s);
        s.run("reload t --force --detach", 0);
        s.lake.add(4, &t, &[t.upsert(2, 2, &["2"])]);
        s.lake.remove(&folder(3));
        s.run("sync", 1).says(&[&folder(3)]);
        assert_eq!(gaps_in_the_view(s), [["lost_file", "0"]]);
        s.run("reload t --force --detach", 0);
        s.sync();
        assert!(gaps_in_the_view(s).contains(&["lost_file", "1"].map(String::from)));
    });
}

#[test]
fn sync_that_ends_a_forced_read_accepts_a_gap_that_it_finds_again() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake
            .add(1, &t, &[t.upsert(1, 1, &["a"]), t.upsert(2, 1, &["b"])]);
        let insert = t.row(&key(1), Some(2), 5, Some(&["x"]));
        s.lake.add(2, &t, &[insert, t.row(&key(1), None, 5, None)]);
        s.run("sync", 1);
        assert_eq!(gaps_in_the_view(s), [["doubtful_delete", "0"]]);
        s.run("reload t --force --detach", 0);
        s.run("sync", 0).says(&["--force accepts that a delete"]);
        assert_eq!(gaps_in_the_view(s), [["doubtful_delete", "1"]]);
    });
}

#[test]
fn reload_after_a_forced_read_that_skipped_folders_points_to_them() {
    on_each_target(|s| {
        let t = four_rows_on_a_purged_lake(s);
        s.lake.add(3, &t, &[t.upsert(1, 2, &["2"])]);
        s.lake.add(4, &t, &[t.upsert(2, 2, &["2"])]);
        s.run(&format!("reload t --force --from {}", folder(4)), 0);
        s.run("reload t", 1)
            .says(&[&format!("folders before {}", folder(4)), "--from"]);
        s.run(&format!("reload t --force --from {}", folder(3)), 0);
        assert_eq!(s.live("t", "n").concat(), "2211");
    });
}

#[test]
fn new_export_leaves_a_gap_where_the_history_lacks_a_quarantined_version() {
    on_each_target(|s| {
        s.set("TIDEMARK_HISTORY", true);
        let t = four_rows_on_a_purged_lake(s);
        s.lake
            .add(3, &t, &[t.upsert(1, 2, &["1.5"]), t.upsert(1, 3, &["3"])]);
        s.run("sync", 1);
        let again = t.exported(Some(3700));
        s.lake.add(
            4,
            &again,
            &[1, 2, 3].map(|n| t.row(&key(n), Some(3), 3650, Some(&["3"]))),
        );
        s.run("sync", 1);
        assert_eq!(gaps_in_the_view(s), [["history", "0"]]);
        s.run("reload t --force", 0)
            .says(&["accepts that the history lacks"]);
    });
}

#[test]
fn reload_that_waits_for_consent_is_not_got_round_by_asking_for_it() {
    on_each_target(|s| {
        let t = four_rows_on_a_purged_lake(s);
        s.lake
            .add(3, &t.exported(Some(2800)), &[t.upsert(1, 1, &["1"])]);
        s.run("sync", 2);
        s.run("reload t", 2);
        assert_eq!(s.live("t", "n").len(), 4);
        s.run("sync --yes", 0);
        assert_eq!(s.live("t", "n").len(), 1);
    });
}
