//! `verify` on a lake that has lost the rows.

use super::{audit, keys, named};
use crate::support::{Scene, Table, folder, key, on_each_target};

fn table() -> Table {
    Table::new("t", &["name:string", "qty:int64"])
}

/// Six rows with history. The first has two versions, the sixth is deleted, and only a seventh is in the lake.
fn on_a_purged_lake(test: impl Fn(&mut Scene)) {
    on_each_target(|s| {
        s.configure("history = true\n");
        let t = table();
        s.lake.add(
            1,
            &t,
            &Vec::from_iter((1..=6).map(|n| t.upsert(n, 1, &["first", "5"]))),
        );
        s.lake.add(
            2,
            &t,
            &[
                t.row(&key(1), Some(2), 900, Some(&["second", "5"])),
                t.delete(6, 3),
            ],
        );
        s.lake.add(3, &t, &[t.upsert(7, 4, &["last", "5"])]);
        s.sync();
        (1..=2).for_each(|n| s.lake.remove(&folder(n)));
        test(s);
    });
}

fn edit(s: &Scene, change: &str, n: u64) {
    s.query(&format!("{change} WHERE Id = '{}'", key(n)));
}

#[test]
fn every_kind_of_edit_is_named_and_is_a_gap_until_it_is_undone() {
    on_a_purged_lake(|s| {
        assert_eq!(
            s.run("verify --json", 0).json()["tables"][0]["unjudged"]["count"],
            0
        );
        let proven = s.state("t")["verified_utc"].clone();
        let edits = [
            ("t", "qty = 1000000", "qty = 5", 2),
            ("t", "name = 'first '", "name = 'first'", 2),
            ("t", "versionnumber = 9", "versionnumber = 1", 2),
            ("t", "IsDeleted = 0", "IsDeleted = 1", 6),
            ("t", "name = NULL", "name = 'first'", 6),
            ("t_history", "qty = 7", "qty = 5", 1),
            (
                "t_history",
                "_valid_to_utc = _valid_from_utc",
                "_valid_to_utc = NULL",
                3,
            ),
        ];
        for (table, change, back, n) in edits {
            edit(s, &format!("UPDATE {{s}}{table} SET {change}"), n);
            assert_eq!(named(s, "verify", 1), keys(&[], &[], &[n]), "{change}");
            assert_eq!(s.state("t")["state"], "attention");
            edit(s, &format!("UPDATE {{s}}{table} SET {back}"), n);
            s.run("verify", 0);
            assert_eq!(s.state("t")["state"], "ok");
        }
        assert!(s.state("t")["verified_utc"] > proven);
        edit(s, "DELETE FROM {s}t", 4);
        edit(s, &format!("UPDATE {{s}}t SET Id = '{}'", key(9)), 5);
        s.query("DELETE FROM {s}t_history WHERE _valid_to_utc IS NOT NULL AND name = 'first'");
        assert_eq!(named(s, "verify", 1), keys(&[4, 5], &[9], &[1, 6]));
    });
}

#[test]
fn no_sync_seals_an_edit_in() {
    on_a_purged_lake(|s| {
        for n in [2, 3, 4] {
            edit(s, "UPDATE {s}t SET qty = 1000000", n);
        }
        let wider = Table::new("t", &["name:string:300", "qty:decimal:2", "more:string"]);
        s.lake.add(
            4,
            &wider,
            &[
                wider.delete(2, 5),
                wider.upsert(4, 6, &["rewritten", "5.5", "x"]),
            ],
        );
        s.sync();
        s.set(
            "TIDEMARK_MASK_KEY",
            "a key that is long enough for a mask, and more",
        );
        s.configure("history = true\n[mask]\nname = 'hash'\n");
        s.sync_with_consent();
        s.run("reload t --force", 0);
        assert_eq!(named(s, "verify", 1), keys(&[], &[], &[2, 3]));
    });
}

#[test]
fn history_that_is_made_from_an_edited_row_differs_too() {
    on_each_target(|s| {
        let t = table();
        s.lake.add(
            1,
            &t,
            &[t.upsert(1, 1, &["a", "5"]), t.upsert(2, 1, &["b", "5"])],
        );
        s.lake.add(2, &t, &[t.upsert(3, 2, &["c", "5"])]);
        s.sync();
        s.lake.remove(&folder(1));
        edit(s, "UPDATE {s}t SET qty = 1000000", 1);
        s.configure("history = true\n");
        s.run("sync", 1);
        s.lake.add(3, &t, &[t.upsert(1, 3, &["newer", "5"])]);
        s.run("sync", 1);
        assert_eq!(named(s, "verify", 1), keys(&[], &[], &[1]));
    });
}

#[test]
fn column_that_becomes_text_raises_no_alarm() {
    on_each_target(|s| {
        let t = Table::new(
            "t",
            &[
                "a:int64",
                "b:decimal:2",
                "c:boolean",
                "d:dateTime",
                "e:guid",
            ],
        );
        s.lake.add(
            1,
            &t,
            &[t.upsert(
                1,
                1,
                &["-5", "1.50", "True", "2026-01-02T03:04:05.5Z", &key(10)],
            )],
        );
        s.lake.add(2, &t, &[t.upsert(2, 1, &[])]);
        s.sync();
        s.lake.remove(&folder(1));
        s.configure("[table.t]\ntypes = { a = 'string', b = 'string', c = 'string', d = 'string', e = 'string' }\n");
        s.run("sync", 1);
        s.run("reload t --force", 0);
        assert_eq!(s.run("verify --json", 0).json()["tables"][0]["sealed"], 0);
    });
}

#[test]
fn force_accepts_a_known_edit_and_the_audit_says_so() {
    on_a_purged_lake(|s| {
        edit(s, "UPDATE {s}t SET qty = 1000000", 2);
        s.run("verify", 1);
        s.run("sync", 1).says(&["changed outside Tidemark"]);
        s.run("reload t --force", 0);
        s.run("verify", 0).says(&["1 record sealed"]);
        s.run(&format!("erase t {}", key(3)), 0);
        s.run("verify", 0);
        s.run("forget t --drop --yes", 0);
        let audit = audit(s).join("\n");
        for entry in [
            "verify: against the digests: 6 rows, 1 changed outside Tidemark",
            "consent: `reload --force`; the row of 1 record was changed outside Tidemark",
            &format!("erase: {}", key(3)),
            "consent: its history of",
            "forget: dropped: ",
        ] {
            assert!(audit.contains(entry), "{entry} is not in {audit}");
        }
    });
}

#[test]
fn digests_keep_nothing_of_what_was_masked_or_erased() {
    let digests = |name: &str| {
        let (s, t) = (Scene::sqlite(), table());
        s.configure("history = true\n");
        s.lake.add(
            1,
            &t,
            &[
                t.upsert(1, 1, &[name, "5"]),
                t.upsert(2, 1, &["same", &name.len().to_string()]),
            ],
        );
        s.sync();
        s.configure("history = true\n[mask]\nname = 'null'\n");
        s.sync_with_consent();
        assert_eq!(s.query("SELECT * FROM {rep}digest_log"), []);
        s.run(&format!("erase t {}", key(2)), 0);
        ["digest_log", "row_digests", "version_digests"]
            .map(|it| s.query(&format!("SELECT * FROM {{rep}}{it}")))
    };
    assert_eq!(digests("Ada"), digests("Grace"));
    assert_eq!(digests("Ada").map(|rows| rows.len()), [0, 1, 1]);
}

#[test]
fn check_goes_on_across_time_budgets_and_beside_syncs() {
    on_each_target(|s| {
        let t = table();
        s.lake.add(
            1,
            &t,
            &Vec::from_iter((1..=11_000).map(|n| t.upsert(n, 1, &["a", "5"]))),
        );
        s.lake.add(2, &t, &[t.upsert(1, 2, &["b", "5"])]);
        s.sync();
        s.lake.remove(&folder(1));
        edit(s, "UPDATE {s}t SET qty = 6", 10_500);
        let is_cut_short = |run: &u32| {
            s.lake.add(
                *run,
                &t,
                &[t.upsert(u64::from(*run) * 1000, 2, &["b", "5"])],
            );
            s.sync();
            let report = s.run("verify --json --time-budget 0", 1).json();
            report["tables"][0]["error"]["kind"] == "not_ready"
        };
        // The first run only folds the log.
        assert!((3..20).take_while(is_cut_short).count() >= 2);
        assert!(s.run("status --json", 1).stdout.contains(&key(10_500)));
    });
}

#[test]
fn repeat_of_an_older_version_does_not_pass_for_a_row_that_was_removed_by_hand() {
    on_a_purged_lake(|s| {
        edit(s, "DELETE FROM {s}t", 1);
        s.lake
            .add(4, &table(), &[table().upsert(1, 1, &["first", "5"])]);
        s.sync();
        assert_eq!(named(s, "verify", 1), keys(&[], &[], &[1]));
        s.lake.add(
            5,
            &table(),
            &[table().row(&key(1), Some(8), 1800, Some(&["third", "5"]))],
        );
        s.run("sync", 1);
        s.run("verify", 0);
    });
}

#[test]
fn filter_that_removes_a_row_for_an_edited_value_does_not_hide_the_edit() {
    on_a_purged_lake(|s| {
        edit(s, "UPDATE {s}t SET qty = 0", 2);
        edit(s, "UPDATE {s}t_history SET qty = 0", 3);
        s.configure("history = true\n[table.t]\nwhere = \"qty > 0 AND name <> 'last'\"\n");
        s.sync_with_consent();
        assert_eq!(named(s, "verify", 1), keys(&[2], &[], &[3]));
    });
}

#[test]
fn rows_that_come_back_from_a_backup_end_the_gap_and_are_counted() {
    on_a_purged_lake(|s| {
        s.query(match s.is_sql_server() {
            true => "SELECT * INTO {s}copy FROM {s}t",
            false => "CREATE TABLE {s}copy AS SELECT * FROM {s}t",
        });
        s.query("DELETE FROM {s}t");
        s.run("verify --repair", 1);
        s.query("INSERT INTO {s}t SELECT * FROM {s}copy WHERE name <> 'last'");
        s.run("verify", 0);
        assert_eq!(s.run("status --json", 0).json()["tables"][0]["rows"], 6);
    });
}

#[test]
fn no_key_is_passed_over_between_pages_in_whatever_order_the_server_has_guids() {
    on_each_target(|s| {
        let (t, mut rng) = (table(), fastrand::Rng::with_seed(1));
        let row = |n: u32| {
            let key = uuid::Uuid::from_u128(rng.u128(..)).to_string();
            t.row(&key, Some(1), 0, Some(&["clear", &(n % 10).to_string()]))
        };
        s.lake.add(1, &t, &Vec::from_iter((0..5500).map(row)));
        s.lake.add(2, &t, &[]);
        s.sync();
        s.lake.remove(&folder(1));
        s.query("UPDATE {s}t SET qty = 11 WHERE qty = 1");
        s.query("DELETE FROM {s}t WHERE qty = 2");
        let found = s.run("verify --json", 1).json();
        assert_eq!(
            ["differing", "missing"].map(|kind| found["tables"][0][kind]["count"].clone()),
            [550, 550]
        );
        s.configure("[mask]\nname = 'null'");
        s.run("sync --yes --batch-rows 700", 1);
        assert_eq!(s.query("SELECT Id FROM {s}t WHERE name IS NOT NULL"), []);
    });
}

#[test]
fn dropped_column_that_a_check_finds_in_a_quiet_table_is_stored_as_a_gap() {
    for command in ["verify", "sync"] {
        on_each_target(|s| {
            let t = Table::plain();
            s.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
            s.sync();
            s.query("ALTER TABLE {s}t DROP COLUMN name");
            s.configure("check_every = '1s'");
            std::thread::sleep(std::time::Duration::from_millis(1100));
            s.run(command, 1).says(&["`name` is gone"]);
            assert_ne!(s.state("t")["state"], "ok");
        });
    }
}

#[test]
fn gap_of_a_dropped_column_ends_only_once_its_values_are_back() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
        s.sync();
        s.query("ALTER TABLE {s}t DROP COLUMN name");
        s.run("verify", 1);
        s.query("ALTER TABLE {s}t ADD name nvarchar(100)");
        s.run("verify", 1);
        assert_eq!(s.state("t")["state"], "attention");
        s.query("UPDATE {s}t SET name = 'a'");
        s.run("verify", 0);
        assert_eq!(s.state("t")["state"], "ok");
    });
}

#[test]
fn digests_do_not_vouch_for_a_column_of_stamps_that_is_made_again() {
    let (s, t) = (Scene::sqlite(), Table::plain());
    s.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
    s.sync();
    s.query("ALTER TABLE t DROP COLUMN _created_utc");
    s.run("verify", 1);
    s.query("ALTER TABLE t ADD _created_utc TEXT");
    s.run("verify", 1).says(&["`_created_utc` is gone"]);
}
