//! `verify` compares a target with its source as of the cursor, and `--repair` mends it.

use serde_json::{Value, json};

use crate::operate::{abc, first_table, news};
use crate::support::{Scene, Table, folder, key, on_each_target};

/// The counts of missing, extra, differing and unjudged rows.
fn counts(table: &Value) -> [u64; 4] {
    assert!(table["error"].is_null(), "{table:#}");
    ["missing", "extra", "differing", "unjudged"].map(|kind| table[kind]["count"].as_u64().unwrap())
}

fn edit(s: &Scene, n: u64, assignment: &str) {
    s.query(&format!(
        "UPDATE {{s}}t SET {assignment} WHERE Id = '{}'",
        key(n)
    ));
}

#[test]
fn missing_extra_and_differing_rows_are_listed_and_their_repair_reaches_the_feed() {
    for mode in ["soft", "hard"] {
        on_each_target(|s| {
            let t = Table::plain();
            s.set("TIDEMARK_DELETE_MODE", mode);
            s.lake
                .add(1, &t, &[1, 2, 3, 4, 5].map(|n| t.upsert(n, 1, &["a"])));
            s.lake.add(2, &t, &[t.delete(5, 2), t.delete(6, 2)]);
            s.sync();
            news(s);
            assert_eq!(counts(&first_table(s, "verify", 0)), [0; 4]);
            edit(s, 1, &format!("Id = '{}'", key(9)));
            edit(s, 2, "name = 'A'");
            edit(s, 3, "name = 'a '");
            let before = s.rows("t");

            let found = first_table(s, "verify --batch-rows 2", 1);
            assert_eq!(
                [&found["missing"]["keys"], &found["extra"]["keys"]],
                [&json!([key(1)]), &json!([key(9)])]
            );
            assert_eq!(
                [&found["differing"]["keys"], &found["columns"]],
                [&json!([key(2), key(3)]), &json!(["name"])]
            );
            s.run("verify t", 1)
                .says(&[&format!("missing {}", key(1)), "--repair"]);
            assert_eq!(
                (&s.rows("t"), &*s.state("t")["state"]),
                (&before, "attention")
            );

            assert_eq!(
                first_table(s, "verify --repair --batch-rows 2", 0)["repaired"],
                4
            );
            let after = s.rows("t");
            assert_eq!(s.live("t", "name"), ["a"; 4]);
            assert!(after[&key(2)]["_updated_utc"] > before[&key(2)]["_updated_utc"]);
            assert_eq!(
                (&after[&key(4)], after.contains_key(&key(9))),
                (&before[&key(4)], mode == "soft")
            );
            let told = [("delete", 9), ("upsert", 1), ("upsert", 2), ("upsert", 3)];
            assert_eq!(news(s), told.map(|(op, n)| (op.to_owned(), key(n))));
            assert_eq!(counts(&first_table(s, "verify", 0)), [0; 4]);
        });
    }
}

#[test]
fn difference_from_the_source_needs_attention_until_it_is_mended() {
    for remedy in ["verify --repair", "reload t"] {
        on_each_target(|s| {
            let t = Table::plain();
            s.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
            s.lake.add(2, &t, &[]);
            s.sync();
            // The file changes long after it was read, which no sync looks for.
            let late = [1, 2].map(|n| t.upsert(n, 1, &["a"]));
            s.lake.add(1, &t, &late);
            s.lake.open(3);
            assert_eq!(counts(&first_table(s, "verify", 1)), [1, 0, 0, 0]);
            let status = first_table(s, "status", 1);
            assert_eq!(status["gaps"][0]["kind"], "unverified");
            assert!(status["verified_utc"].is_null());
            s.run(remedy, 0);
            s.run("status", 0);
            assert_eq!(s.rows("t").len(), 2);
        });
    }
}

#[test]
fn smallest_change_of_each_type_is_found() {
    on_each_target(|s| {
        let t = Table::new(
            "t",
            &[
                "a:decimal:6",
                "b:double",
                "c:dateTime",
                "d:guid",
                "e:boolean",
                "f:int64",
                "g:string",
            ],
        );
        let cells = [
            "1.50",
            "0.1",
            "2026-01-01T00:00:00Z",
            &key(7),
            "True",
            "9007199254740993",
            "",
        ];
        let edits = [
            "a = '1.500001'",
            "b = 0.10000000000000002",
            "c = '2026-01-01T00:00:00.0000010'",
            "d = NULL",
            "e = 0",
            "f = 9007199254740992",
            "g = ''",
            "versionnumber = 99",
        ];
        s.lake.add(
            1,
            &t,
            &(0..9).map(|n| t.upsert(n, 1, &cells)).collect::<Vec<_>>(),
        );
        s.sync();
        (0..)
            .zip(edits)
            .for_each(|(n, assignment)| edit(s, n, assignment));
        let found = first_table(s, "verify --repair", 0);
        assert_eq!(counts(&found), [0, 0, 8, 0]);
        assert_eq!(
            found["columns"],
            json!(["a", "b", "c", "d", "e", "f", "g", "versionnumber"])
        );
        assert_eq!(counts(&first_table(s, "verify", 0)), [0; 4]);
    });
}

#[test]
fn flags_that_were_flipped_by_hand_count_as_missing_and_extra() {
    on_each_target(|s| {
        let t = abc(s);
        s.lake.add(2, &t, &[t.delete(3, 6)]);
        s.sync();
        edit(s, 1, "IsDeleted = 1");
        edit(s, 3, "IsDeleted = 0");
        assert_eq!(counts(&first_table(s, "verify --repair", 0)), [1, 1, 0, 0]);
        assert_eq!(s.live("t", "name"), ["a", "b"]);
    });
}

#[test]
fn cursor_in_the_middle_of_a_file_is_compared_up_to_that_row() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake.add(
            1,
            &t,
            &[
                t.upsert(1, 1, &["a"]),
                t.upsert(2, 1, &["b"]),
                t.upsert(1, 2, &["z"]),
                t.delete(2, 2),
            ],
        );
        s.lake.add(2, &t, &[t.upsert(3, 1, &["c"])]);
        s.run("sync --batch-rows 2 --time-budget 0", 0);
        assert_eq!(counts(&first_table(s, "verify", 0)), [0; 4]);
        edit(s, 1, "name = 'z'");
        assert_eq!(counts(&first_table(s, "verify --repair", 0)), [0, 0, 1, 0]);
        assert_eq!(s.live("t", "name"), ["a", "b"]);
        s.sync();
        assert_eq!(s.live("t", "name"), ["z", "c"]);
    });
}

#[test]
fn pending_folder_is_ignored_with_its_rows_and_its_new_types() {
    on_each_target(|s| {
        let (t, later) = (
            Table::new("t", &["n:int64"]),
            Table::new("t", &["n:decimal:2"]).with("city:string"),
        );
        s.lake
            .add(1, &t, &[t.upsert(1, 1, &["1"]), t.upsert(2, 1, &["2"])]);
        s.sync();
        s.lake.add(
            2,
            &later,
            &[later.upsert(1, 2, &["1.5", "Oslo"]), later.delete(2, 2)],
        );
        assert_eq!(counts(&first_table(s, "verify", 0)), [0; 4]);
        s.lake.add(3, &Table::new("t", &["n:guid"]), &[]);
        assert_eq!(counts(&first_table(s, "verify", 0)), [0; 4]);
    });
}

#[test]
fn rows_of_purged_folders_go_by_their_digests_and_the_rest_is_still_repaired() {
    for mode in ["soft", "hard"] {
        on_each_target(|s| {
            s.set("TIDEMARK_DELETE_MODE", mode);
            let t = abc(s);
            s.lake.add(
                2,
                &t,
                &[
                    t.upsert(2, 6, &["b2"]),
                    t.delete(3, 6),
                    t.upsert(4, 1, &["d"]),
                ],
            );
            s.sync();
            s.lake.remove(&folder(1));
            s.run("verify", 0)
                .says(&["purged", "by their digests alone"]);
            edit(s, 2, "name = 'wrong'");
            let found = first_table(s, "verify --repair", 0);
            assert_eq!(counts(&found), [0, 0, 1, 0]);
            assert_eq!(s.live("t", "name"), ["a", "b2", "d"]);
        });
    }
}

#[test]
fn rows_of_a_begun_file_that_was_replaced_are_not_called_extra() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake
            .add(1, &t, &[t.upsert(1, 1, &["a"]), "cut,off".into()]);
        s.run("sync", 1);
        assert_eq!(counts(&first_table(s, "verify", 0)), [0; 4]);
        s.lake
            .add(1, &t, &[t.upsert(1, 1, &["a"]), t.upsert(2, 1, &["b"])]);
        assert_eq!(counts(&first_table(s, "verify --repair", 0)), [0; 4]);
        assert_eq!(s.live("t", "name"), ["a"]);
    });
}

#[test]
fn repair_deletes_nothing_while_a_replaced_file_is_half_read_again() {
    on_each_target(|s| {
        let t = Table::plain();
        let [a, b] = [t.upsert(1, 1, &["a"]), t.upsert(2, 1, &["b"])];
        s.lake.add(1, &t, &[a.clone(), b.clone(), "cut,off".into()]);
        s.run("sync", 1);
        s.lake.add(1, &t, &[a.clone(), "cut,sooner".into()]);
        s.run("sync", 1);
        s.run("verify --repair", 1)
            .says(&["in the middle of reading"]);
        assert_eq!(s.live("t", "name"), ["a", "b"]);

        s.lake.add(1, &t, &[a, b]);
        s.sync();
        assert_eq!(counts(&first_table(s, "verify", 0)), [0; 4]);
    });
}

#[test]
fn repair_deletes_nothing_while_the_table_is_being_exported_again() {
    on_each_target(|s| {
        let t = abc(s);
        s.lake.add(2, &t.exported(None), &[t.upsert(1, 5, &["a"])]);
        s.run("sync", 1);
        assert_eq!(
            first_table(s, "verify --repair", 1)["error"]["kind"],
            "reinitialised"
        );
        assert_eq!(s.live("t", "name"), ["a", "b", "c"]);
    });
}

#[test]
fn source_row_that_cannot_be_stored_is_not_passed_over_in_silence() {
    on_each_target(|s| {
        let t = Table::new("t", &["n:int64"]);
        s.lake
            .add(1, &t, &[t.upsert(1, 1, &["1"]), t.upsert(2, 1, &["two"])]);
        s.run("sync", 1);
        s.run("quarantine drop --all", 0);
        s.run("verify", 0)
            .says(&["cannot be stored, and are not compared: 1"]);
    });
}

#[test]
fn column_that_left_the_selection_is_not_a_difference() {
    on_each_target(|s| {
        abc(s);
        s.configure("[table.t]\nexclude_columns = ['name']");
        s.sync_with_consent();
        assert_eq!(counts(&first_table(s, "verify --repair", 0)), [0; 4]);
        assert_eq!(s.live("t", "name"), [crate::support::db::NULL; 3]);
    });
}

#[test]
fn row_of_another_version_is_reported_with_every_column_that_differs() {
    on_each_target(|s| {
        abc(s);
        edit(s, 1, "name = 'old', versionnumber = 1");
        let found = first_table(s, "verify", 1);
        assert_eq!(found["columns"], json!(["name", "versionnumber"]));
    });
}
