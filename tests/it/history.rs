//! `<table>_history`: every version that was delivered, with the time for which it was the newest.

use crate::support::db::NULL;
use crate::support::{Scene, Table, key, on_each_target, rounds};

/// Sorted, each as its `name` and its validity in Sink seconds.
fn history(s: &Scene) -> Vec<String> {
    let seconds = |time: &str| match time {
        NULL => String::new(),
        _ => {
            let [time, start] = [time, "2026-01-02T13:00:09"]
                .map(|text| text.parse::<chrono::NaiveDateTime>().unwrap());
            (time - start).num_seconds().to_string()
        }
    };
    let rows = s.query("SELECT * FROM {s}t_history").into_iter();
    let mut lines: Vec<_> = rows
        .map(|row| {
            format!(
                "{} {}..{}",
                row["name"],
                seconds(&row["_valid_from_utc"]),
                seconds(&row["_valid_to_utc"])
            )
        })
        .collect();
    lines.sort();
    lines
}

fn version(n: u64, version: i64, at: i64, name: &str) -> String {
    Table::plain().row(&key(n), Some(version), at, Some(&[name]))
}

fn delete(n: u64, version: Option<i64>, at: i64) -> String {
    Table::plain().row(&key(n), version, at, None)
}

fn deliver(s: &Scene, folder: u32, rows: &[String]) {
    s.lake.add(folder, &Table::plain(), rows);
    s.run("sync --history", 0);
}

#[test]
fn versions_that_lose_within_one_batch_are_kept_and_replays_change_nothing() {
    on_each_target(|s| {
        deliver(
            s,
            1,
            &[
                version(1, 3, 30, "c"),
                version(1, 1, 10, "a"),
                version(1, 2, 20, "b"),
            ],
        );
        assert_eq!(history(s), ["a 10..20", "b 20..30", "c 30.."]);
        deliver(s, 2, &[version(1, 1, 900, "a"), version(1, 3, 910, "c")]);
        s.run("reload t --history", 0);
        assert_eq!(history(s), ["a 10..20", "b 20..30", "c 30.."]);
        assert_eq!(s.live("t", "name"), ["c"]);
    });
}

#[test]
fn late_arrival_takes_its_place_between_its_neighbours() {
    on_each_target(|s| {
        deliver(s, 1, &[version(1, 1, 10, "a"), version(1, 5, 50, "d")]);
        deliver(
            s,
            2,
            &[
                version(1, 2, 20, "b"),
                version(1, 5, 40, "d"),
                version(1, 3, 900, "c"),
            ],
        );
        assert_eq!(history(s), ["a 10..20", "b 20..40", "c 900..900", "d 40.."]);
    });
}

#[test]
fn delete_ends_a_version_in_either_mode_even_if_it_comes_first() {
    for mode in ["soft", "hard"] {
        on_each_target(|s| {
            s.set("TIDEMARK_DELETE_MODE", mode);
            deliver(
                s,
                1,
                &[
                    version(1, 1, 10, "a"),
                    version(2, 1, 10, "b"),
                    delete(3, Some(2), 30),
                ],
            );
            deliver(
                s,
                2,
                &[
                    delete(1, Some(2), 20),
                    delete(2, None, 25),
                    version(3, 1, 10, "c"),
                    version(1, 3, 60, "anew"),
                ],
            );
            assert_eq!(
                history(s),
                ["a 10..20", "anew 60..", "b 10..25", "c 10..30"]
            );
        });
    }
}

#[test]
fn history_gains_and_widens_columns_with_its_table() {
    on_each_target(|s| {
        deliver(s, 1, &[version(1, 1, 10, "a")]);
        let (wider, long) = (Table::plain().with("city:string"), "x".repeat(300));
        s.lake.add(
            2,
            &wider,
            &[
                wider.upsert(1, 2, &[&long, "Oslo"]),
                wider.upsert(1, 3, &["c", "Rome"]),
            ],
        );
        s.run("sync --history", 0);
        let rows = s.query("SELECT name, city FROM {s}t_history ORDER BY versionnumber");
        let cells: Vec<_> = rows
            .iter()
            .map(|row| [&row["name"], &row["city"]])
            .collect();
        assert_eq!(cells, [["a", NULL], [&long, "Oslo"], ["c", "Rome"]]);
    });
}

#[test]
fn turning_history_on_later_fills_it_from_the_source_and_leaves_the_table_alone() {
    on_each_target(|s| {
        s.lake.add(
            1,
            &Table::plain(),
            &[version(1, 1, 10, "a"), version(1, 2, 20, "b")],
        );
        s.sync();
        let rows = s.rows("t");
        assert!(!s.has_table("t_history"));
        s.run("sync --history", 0);
        assert_eq!(
            (history(s), s.rows("t")),
            (vec!["a 10..20".into(), "b 20..".into()], rows)
        );

        s.lake.add(2, &Table::plain(), &[version(1, 3, 30, "c")]);
        s.sync_with_consent();
        assert_eq!(history(s).len(), 2);
        s.run("sync --history", 0);
        assert_eq!(history(s), ["a 10..20", "b 20..30", "c 30.."]);
    });
}

#[test]
fn erased_record_leaves_history_and_no_replay_brings_it_back() {
    on_each_target(|s| {
        deliver(
            s,
            1,
            &[
                version(1, 1, 10, "secret"),
                version(1, 2, 20, "secret"),
                version(2, 1, 10, "b"),
            ],
        );
        s.run(&format!("erase t {}", key(1)), 0);
        deliver(s, 2, &[version(1, 3, 30, "secret")]);
        s.run("reload t --history", 0);
        assert_eq!(history(s), ["b 10.."]);
    });
}

#[test]
fn row_that_a_full_read_finds_gone_has_an_end_until_it_is_found_again() {
    on_each_target(|s| {
        let rows = [version(1, 1, 10, "a"), version(2, 1, 10, "b")];
        deliver(s, 1, &rows);
        for present in [1, 2] {
            s.lake.add(1, &Table::plain(), &rows[..present]);
            s.run("reload t --history", 0);
            assert_eq!(
                history(s)
                    .iter()
                    .filter(|line| line.ends_with(".."))
                    .count(),
                present
            );
        }
    });
}

#[test]
fn history_is_the_same_for_any_order_and_batch_size() {
    for seed in 0..rounds("TIDEMARK_TEST_HISTORY_ROUNDS", 2) {
        let mut random = fastrand::Rng::with_seed(seed);
        let change = |at| match (random.u64(..4), random.i64(1..7), random.u8(..10)) {
            (n, _, 0) => delete(n, None, at),
            (n, number, 1) => delete(n, Some(number), at),
            (n, _, 2) => Table::plain().row(&key(n), None, at, Some(&[&format!("{n} at {at}")])),
            (n, number, _) => version(n, number, at, &format!("{n} v{number}")),
        };
        let changes: Vec<_> = (0..36).map(change).collect();
        let reference = Scene::sqlite();
        deliver(&reference, 1, &changes);
        let expected = history(&reference);
        assert!(expected.len() > 10);
        on_each_target(|s| {
            let (mut random, mut rows) = (random.clone(), [&changes[..], &changes[..9]].concat());
            random.shuffle(&mut rows);
            s.lake.add(1, &Table::plain(), &rows);
            s.run(
                &format!("sync --history --batch-rows {}", random.usize(1..12)),
                0,
            );
            assert_eq!(history(s), expected, "seed {seed}");
            let mut open: Vec<_> = expected
                .iter()
                .filter(|line| line.ends_with(".."))
                .map(|line| line.rsplit_once(' ').unwrap().0)
                .collect();
            open.sort();
            assert_eq!(s.live("t", "name"), open, "seed {seed}");
        });
    }
}

#[test]
fn versions_that_a_restore_took_back_end_and_outrank_nothing() {
    on_each_target(|s| {
        deliver(
            s,
            1,
            &[version(1, 100, 10, "lost"), version(2, 100, 10, "gone")],
        );
        s.lake
            .add(2, &Table::plain(), &[version(1, 50, 20, "restored")]);
        s.run(
            &format!("reload t --history --from {}", crate::support::folder(2)),
            0,
        );
        deliver(
            s,
            3,
            &[version(1, 51, 30, "edited"), version(2, 52, 30, "made")],
        );
        deliver(
            s,
            4,
            &[version(1, 120, 40, "past"), delete(2, Some(53), 40)],
        );
        assert_eq!(
            history(s),
            [
                "edited 30..40",
                "gone 10..30",
                "lost 10..20",
                "made 30..40",
                "past 40..",
                "restored 20..30"
            ]
        );
    });
}

#[test]
fn full_read_brings_back_no_value_of_a_column_that_left_the_selection() {
    on_each_target(|s| {
        let t = Table::new("t", &["name:string", "isdeleted:int64"]);
        s.set("TIDEMARK_HISTORY", "true");
        s.lake.add(1, &t, &[t.upsert(1, 1, &["a", "7"])]);
        s.sync();
        s.configure("[table.t]\nexclude_columns = ['name', 'isdeleted']");
        s.lake.add(2, &t, &[t.upsert(1, 2, &["b", "8"])]);
        s.sync_with_consent();
        s.run("reload t", 0);
        let rows = s.query("SELECT * FROM {s}t_history ORDER BY versionnumber");
        let cells: Vec<_> = rows
            .iter()
            .map(|row| [&row["name"], &row["isdeleted_source"]])
            .collect();
        assert_eq!(cells, [[NULL; 2]; 2]);
    });
}

#[test]
fn version_that_was_replaced_while_history_was_off_ends_then_also_on_a_purged_lake() {
    on_each_target(|s| {
        s.lake.add(1, &Table::plain(), &[version(1, 1, 10, "a")]);
        s.run("sync --history", 0);
        s.lake.add(2, &Table::plain(), &[version(1, 2, 20, "b")]);
        s.sync_with_consent();
        s.lake.remove(&crate::support::folder(1));
        s.run("sync --history", 1);
        assert_eq!(history(s), ["a 10..20", "b 20.."]);
    });
}

#[test]
fn current_version_takes_the_cells_that_its_row_got_while_history_was_off() {
    on_each_target(|s| {
        // Babelfish would take a table named `t` for the statement's alias `t`.
        let table = Table::new("account", &["name:string"]);
        let export = |names: [&str; 4]| {
            let rows = (1..)
                .zip(names)
                .map(|(n, name)| table.upsert(n, 1, &[name]));
            s.lake.add(1, &table, &rows.collect::<Vec<_>>());
        };
        export(["a", "b", "c", "漢😀"]);
        s.run("sync --history", 0);
        // A restored source gives the same numbers to other cells.
        export(["A", "b ", "x", "漢😀"]);
        s.run("reload account --yes", 0);
        s.run("sync --history", 0);
        let versions = s.query("SELECT * FROM {s}account_history");
        let mut names: Vec<_> = versions.iter().map(|row| row["name"].as_str()).collect();
        names.sort_unstable();
        assert_eq!(names, ["A", "b ", "x", "漢😀"]);
    });
}
