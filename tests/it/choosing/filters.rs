//! `companies` and `where`.

use super::marked::files_with;
use super::{feed, ledger, put, stored};
use crate::support::db::NULL;
use crate::support::{Scene, folder, key, lake, on_each_target};

fn tombstones(s: &Scene) -> usize {
    let of_scene = format!(
        "SELECT table_id FROM {{rep}}tables WHERE schema_name = '{}'",
        s.schema
    );
    s.query(&format!(
        "SELECT row_key FROM {{rep}}tombstones WHERE table_id IN ({of_scene})"
    ))
    .len()
}

#[test]
fn companies_keep_their_rows_and_the_shared_ones_and_only_the_keys_of_the_others() {
    on_each_target(|s| {
        let t = ledger();
        s.configure("companies = ['USMF']\nhistory = true");
        let companies = ["usmf", "UsMf", "dat", "", "demf"];
        let rows: Vec<_> = (1..)
            .zip(companies)
            .map(|(n, company)| put(n, 1, &[&format!("n{n}"), company]))
            .collect();
        s.lake.add(1, &t, &rows);
        s.sync();
        assert_eq!(stored(s, "t", "name"), ["n1", "n2", "n3", "n4"]);
        assert_eq!(
            (stored(s, "t_history", "name").len(), tombstones(s)),
            (4, 1)
        );
        feed(s);
        s.lake.add(2, &t, &[t.delete(1, 2), t.delete(5, 2)]);
        s.sync();
        assert_eq!(feed(s), ["delete 1"]);
        s.run("verify", 0);
    });
}

#[test]
fn key_whose_winner_fails_has_no_row_in_any_order_and_either_delete_mode() {
    let t = ledger();
    let changes = [
        put(1, 1, &["old", "", "1"]),
        put(1, 2, &["out", "", "9"]),
        t.delete(1, 3),
    ];
    let back = [
        put(2, 1, &["out", "", "9"]),
        put(2, 2, &["in", "", "1"]),
        put(2, 1, &["out", "", "9"]),
    ];
    for mode in ["soft", "hard"] {
        for order in [
            [0, 1, 2],
            [0, 2, 1],
            [1, 0, 2],
            [1, 2, 0],
            [2, 0, 1],
            [2, 1, 0],
        ] {
            for batch_rows in [1, 100] {
                let s = Scene::sqlite();
                s.configure(format!("delete_mode = '{mode}'\nbatch_rows = {batch_rows}\nhistory = true\n[table.t]\nwhere = 'qty < 5'"));
                let rows: Vec<_> = order
                    .iter()
                    .flat_map(|at| [changes[*at].clone(), back[*at].clone()])
                    .collect();
                s.lake.add(1, &t, &rows);
                s.sync();
                assert_eq!(stored(&s, "t", "name"), ["in"], "{mode} {order:?}");
                let history =
                    s.query("SELECT name, _valid_to_utc AS ends FROM t_history ORDER BY name");
                let history: Vec<_> = history
                    .iter()
                    .map(|row| [&*row["name"], &row["ends"]])
                    .collect();
                assert_eq!(
                    history,
                    [["in", NULL], ["old", &lake::stored_time(2)]],
                    "{mode} {order:?}"
                );
            }
        }
    }
}

#[test]
fn feed_reports_a_delete_only_for_a_row_that_the_table_had() {
    on_each_target(|s| {
        let t = ledger();
        s.configure(
            "[table.t]\nwhere = \"name LIKE 'a%' AND qty IS NULL\"\nexclude_columns = ['qty']",
        );
        s.lake.add(
            1,
            &t,
            &[
                put(1, 1, &["Ann"]),
                put(2, 1, &["Al", "", "1"]),
                put(3, 1, &[""]),
            ],
        );
        s.sync();
        assert_eq!(feed(s), ["upsert 1"]);
        s.lake.add(
            2,
            &t,
            &[
                put(1, 2, &["Bo"]),
                t.delete(2, 2),
                put(3, 2, &["amy"]),
                t.delete(4, 2),
            ],
        );
        s.sync();
        assert_eq!(feed(s), ["delete 1", "upsert 3"]);
        assert_eq!(stored(s, "t", "name"), ["amy"]);
        s.run("verify", 0);
    });
}

#[test]
fn changed_filter_is_planned_and_then_followed_in_table_and_history() {
    on_each_target(|s| {
        let configure = |condition: &str| {
            s.configure(format!("history = true\n[table.t]\nwhere = '{condition}'"))
        };
        let rows = [
            put(1, 1, &["a", "", "1"]),
            put(2, 1, &["b", "", "7"]),
            put(2, 2, &["c", "", "2"]),
            put(3, 1, &["d", "", "7"]),
        ];
        s.lake.add(1, &ledger(), &rows);
        configure("qty < 9");
        s.sync();
        feed(s);
        configure("qty < 5");
        s.run("plan", 0)
            .says(&["would remove 1 stored row and 2 versions", "a full read"]);
        s.sync_with_consent();
        assert_eq!(
            (stored(s, "t", "name"), stored(s, "t_history", "name")),
            (vec!["a".into(), "c".into()], vec!["a".into(), "c".into()])
        );
        assert_eq!(feed(s), ["delete 3"]);
        configure("qty > 1");
        s.sync_with_consent();
        assert_eq!(stored(s, "t", "name"), ["c", "d"]);
        assert_eq!(stored(s, "t_history", "name"), ["b", "c", "d"]);
        s.run("verify", 0);
    });
}

/// Three companies with a row each, in a folder that is purged once they are loaded.
fn purged(s: &Scene, settings: &str) {
    let t = ledger();
    s.configure(settings);
    s.lake.add(
        1,
        &t,
        &[
            put(1, 1, &["a", "usmf", "1"]),
            put(2, 1, &["b", "demf", "2"]),
            put(3, 1, &["c", "frsi", "3"]),
        ],
    );
    s.lake.add(2, &t, &[put(4, 1, &["d", "usmf", "4"])]);
    s.sync();
    s.lake.remove(&folder(1));
}

#[test]
fn purged_lake_allows_a_narrower_filter_and_a_wider_one_needs_attention_until_it_is_taken_back() {
    on_each_target(|s| {
        purged(s, "");
        s.configure("companies = ['usmf', 'demf']\n[table.t]\nwhere = 'qty <> 2'");
        s.sync_with_consent();
        assert_eq!(stored(s, "t", "name"), ["a", "d"]);
        s.configure("companies = ['usmf', 'demf']");
        s.run("sync --yes", 1)
            .says(&["passes rows that it kept out"]);
        s.configure("companies = ['usmf']\n[table.t]\nwhere = 'qty = 1'");
        s.sync_with_consent();
        assert_eq!(
            (stored(s, "t", "name"), &*s.state("t")["state"]),
            (vec!["a".into()], "ok")
        );
    });
}

#[test]
fn narrower_filter_on_a_column_that_is_not_stored_needs_the_lake() {
    let unstored = "history = true\n[table.t]\nexclude_columns = ['dataareaid', 'qty']";
    for narrower in [
        format!("companies = ['usmf']\n{unstored}"),
        format!("{unstored}\nwhere = 'qty IN (1, 4)'"),
    ] {
        on_each_target(|s| {
            s.configure(unstored);
            s.lake.add(
                1,
                &ledger(),
                &[
                    put(1, 1, &["a", "usmf", "1"]),
                    put(2, 1, &["b", "demf", "2"]),
                ],
            );
            s.sync();
            s.configure(&narrower);
            s.sync_with_consent();
            assert_eq!(
                [stored(s, "t", "name"), stored(s, "t_history", "name")],
                [["a"], ["a"]]
            );
        });
        let s = Scene::sqlite();
        purged(&s, unstored);
        s.configure(&narrower);
        s.run("sync --yes", 1).says(&["not stored as exported"]);
        assert_eq!(s.state("t")["state"], "attention");
    }
}

#[test]
fn narrower_filter_does_not_go_by_a_column_that_no_whole_read_has_filled() {
    let stored_too = "history = true\n[table.t]";
    let unstored = &format!("{stored_too}\nexclude_columns = ['dataareaid', 'qty']");
    for narrower in [
        format!("companies = ['usmf']\n{stored_too}"),
        format!("{stored_too}\nwhere = 'qty IN (1, 4)'"),
    ] {
        on_each_target(|s| {
            s.configure(unstored);
            let rows = [
                put(1, 1, &["a", "usmf", "1"]),
                put(2, 1, &["b", "demf", "2"]),
            ];
            s.lake.add(1, &ledger(), &rows);
            s.sync();
            s.configure(stored_too);
            s.run("reload t --detach --yes", 0);
            s.configure(&narrower);
            s.sync_with_consent();
            assert_eq!(
                [stored(s, "t", "name"), stored(s, "t_history", "name")],
                [["a"], ["a"]]
            );
        });
        on_each_target(|s| {
            purged(s, unstored);
            s.configure(stored_too);
            s.run("reload t --force --yes", 0);
            s.configure(&narrower);
            s.run("sync --yes", 1).says(&["not stored as exported"]);
            assert_eq!(stored(s, "t", "name"), ["a", "b", "c", "d"]);
        });
    }
}

#[test]
fn column_that_a_whole_read_has_filled_serves_a_narrower_filter_on_a_purged_lake() {
    let s = Scene::sqlite();
    s.configure("[table.t]\nexclude_columns = ['qty']");
    s.lake.add(1, &ledger(), &[put(1, 1, &["a", "usmf", "1"])]);
    s.lake.add(2, &ledger(), &[put(2, 1, &["b", "usmf", "2"])]);
    s.sync();
    s.configure("");
    s.sync_with_consent();
    s.lake.remove(&folder(1));
    s.configure("[table.t]\nwhere = 'qty = 1'");
    s.sync_with_consent();
    assert_eq!(stored(&s, "t", "name"), ["a"]);
}

#[test]
fn row_that_the_filter_cannot_judge_is_quarantined_without_its_text_and_one_that_fails_is_not() {
    on_each_target(|s| {
        s.configure("[table.t]\nwhere = \"qty < 5 AND name <> 'out'\"");
        s.lake.add(
            1,
            &ledger(),
            &[
                put(1, 1, &["secret", "", "x"]),
                put(2, 1, &["out", "", "x"]),
            ],
        );
        s.run("sync", 1).says(&["`qty` cannot be read"]);
        let entries = &s.run("quarantine list --json", 0).json()["entries"];
        assert_eq!(entries.as_array().unwrap().len(), 1);
        assert_eq!([&entries[0]["key"], &entries[0]["raw"]], [&key(1), ""]);
    });
}

#[test]
fn bad_condition_is_refused_with_its_position_before_the_table_is_made() {
    let cases = [
        ("qty >", 2, "position"),
        ("qty > 1 AND YEAR(name) = 1", 2, "position 13"),
        ("qty > 1 AND nam = 1", 1, "position 13"),
        ("qty = \'many\'", 1, "position 7"),
    ];
    for (condition, exit_code, place) in cases {
        let s = Scene::sqlite();
        s.lake.add(1, &ledger(), &[put(1, 1, &["a"])]);
        s.configure(format!("[table.t]\nwhere = \"{condition}\""));
        s.run("sync", exit_code).says(&["`where`", place]);
        s.run("doctor", exit_code).says(&[place]);
        assert!(!s.has_table("t"), "{condition}");
    }
}

#[test]
fn row_that_only_the_lake_can_judge_leaves_no_version_and_no_byte_though_a_newer_one_is_pending() {
    let unstored = "history = true\n[table.t]\nexclude_columns = ['dataareaid', 'qty']";
    for narrower in [
        format!("companies = ['usmf']\n{unstored}"),
        format!("{unstored}\nwhere = 'qty = 1'"),
    ] {
        on_each_target(|s| {
            s.configure(unstored);
            let rows = [
                put(1, 1, &["a", "usmf", "1"]),
                put(2, 1, &["secret", "demf", "2"]),
            ];
            s.lake.add(1, &ledger(), &rows);
            s.sync();
            s.lake
                .add(2, &ledger(), &[put(2, 2, &["secret", "demf", "3"])]);
            s.configure(&narrower);
            s.sync_with_consent();
            assert_eq!(stored(s, "t_history", "name"), ["a"]);
            assert_eq!(s.state("t")["state"], "ok");
            assert_eq!(files_with("secret", &s.path("")), [""; 0]);
        });
    }
}

#[test]
fn row_that_a_reload_found_gone_outranks_nothing_after_a_filter_has_removed_it() {
    on_each_target(|s| {
        let t = ledger();
        s.lake.add(
            1,
            &t,
            &[put(1, 100, &["a", "", "1"]), put(2, 100, &["b", "", "2"])],
        );
        s.sync();
        s.lake.add(2, &t, &[put(1, 5, &["a", "", "1"])]);
        s.run(&format!("reload t --from {}", folder(2)), 0);
        s.lake.add(3, &t, &[]);
        s.sync();
        (1..=2).for_each(|n| s.lake.remove(&folder(n)));
        s.configure("[table.t]\nwhere = 'qty = 1'");
        s.sync_with_consent();
        s.lake.add(4, &t, &[put(2, 6, &["back", "", "1"])]);
        s.sync();
        assert_eq!(s.live("t", "name"), ["a", "back"]);
    });
}

#[test]
fn row_that_was_kept_out_for_its_blank_text_keeps_the_alarm_when_the_setting_is_taken_back() {
    let (s, t) = (Scene::sqlite(), ledger());
    let condition = "[table.t]\nwhere = 'name IS NULL'";
    s.configure(condition);
    s.lake.add(1, &t, &[put(1, 1, &[""])]);
    s.lake.add(2, &t, &[]);
    s.sync();
    s.lake.remove(&folder(1));
    s.configure(format!("empty_text = 'empty'\n{condition}"));
    s.lake.add(3, &t, &[put(2, 2, &[""])]);
    s.run("sync", 1);
    s.configure(condition);
    s.run("sync", 1).says(&["`empty_text` has changed"]);
}

#[test]
fn filter_that_passes_no_row_is_warned_of_once() {
    let (s, t) = (Scene::sqlite(), ledger());
    let warns = |companies: &str, code| {
        s.configure(format!("companies = ['{companies}']"));
        s.run("sync --yes", code).said.contains("no row passes")
    };
    s.lake.add(1, &t, &[put(1, 1, &["a", "usmf"])]);
    assert!(warns("usfm", 1));
    s.lake.add(2, &t, &[put(2, 2, &["b", "usmf"])]);
    assert!(!warns("usfm", 1));
    assert!(!warns("usmf", 0));
    assert!(warns("demf", 1));
}
